"""The program that a service looks after: its output, its descendants and its end."""

from __future__ import annotations

import os
import shutil
import signal
from collections.abc import Callable, Mapping, Sequence

from cloche.guest.family import signal_all
from cloche.guest.loop import READ, Loop
from cloche.guest.small_files import read

OnOutput = Callable[[str, bytes], None]
_LARGEST_PIPE, _LAST_BYTES = 1 << 20, 2000


class Failure(Exception):
    """The service can't go on. The text is its last words."""


class Outlet:
    """A pipe for standard output or error. It is read until its last writer has gone."""

    def __init__(self, loop: Loop, stream: str, on_output: OnOutput) -> None:
        self._loop, self._stream, self.on_output = loop, stream, on_output
        ours, self.theirs = os.pipe()
        self._fd: int | None = ours
        os.set_blocking(ours, False)
        loop.watch(ours, READ, self._read)

    def _read(self) -> int:
        if self._fd is None:
            return 0
        try:
            data = os.read(self._fd, 1 << 16)
        except BlockingIOError:
            return 0
        if data:
            self.on_output(self._stream, data)
        else:
            self._loop.close(self._fd)
            self._fd = None
        return len(data)

    def drain(self) -> None:
        """All that has been written so far."""
        taken = 0
        while taken <= _LARGEST_PIPE and (count := self._read()):
            taken += count


class Child:
    """One program at a time, whose pipes outlast it."""

    def __init__(self, loop: Loop, on_output: OnOutput, on_exit: Callable[[int], None]) -> None:
        self._on_output, self._on_exit = on_output, on_exit
        self._outlets = [Outlet(loop, name, self.heard) for name in ("stdout", "stderr")]
        self.pid: int | None = None
        self._last = b""
        loop.on_child_exit(self._reap)

    def start(
        self, argv: Sequence[str], fds: Mapping[int, int], env: Mapping[str, str] = os.environ
    ) -> None:
        """`fds` has the descriptors to give away, by the numbers that they are to have."""
        if not (program := shutil.which(argv[0])):
            raise Failure(f"{argv[0]!r} is not on the sandbox's PATH")
        placed = {1: self._outlets[0].theirs, 2: self._outlets[1].theirs, **fds}
        actions: list[tuple[object, ...]] = [(os.POSIX_SPAWN_OPEN, 0, "/dev/null", os.O_RDWR, 0)]
        actions += [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in placed.items()]
        try:
            self.pid = os.posix_spawn(
                program,
                list(argv),
                env,
                file_actions=actions,
                setsid=True,
                setsigmask=(),
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            )
        except OSError as error:
            raise Failure(f"{argv[0]!r} can't be run: {error.strerror}") from None
        for fd in fds.values():
            os.close(fd)

    def heard(self, stream: str, data: bytes) -> None:
        self._last = (self._last + data)[-_LAST_BYTES:]
        self._on_output(stream, data)

    def drain(self) -> None:
        for outlet in self._outlets:
            outlet.drain()

    def last_words(self) -> str:
        return self._last.decode(errors="replace").strip()

    def _reap(self) -> None:
        if self.pid and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self.pid = None
            self.drain()
            code = os.waitstatus_to_exitcode(ended[1])
            self._on_exit(128 - code if code < 0 else code)

    def signal(self, number: int, spared: set[int]) -> None:
        """To it and its descendants, but not to the spared ones or to theirs."""
        if self.pid:
            parents = {pid: _parent_of(pid) for pid in all_pids() - spared}
            chosen = {self.pid}
            while more := {pid for pid, parent in parents.items() if parent in chosen} - chosen:
                chosen |= more
            for pid in sorted(chosen):
                try:
                    signal_all({pid}, number)
                except PermissionError:
                    pass


def all_pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def _parent_of(pid: int) -> int:
    fields = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    return int(fields[1]) if fields else 0


def leave(code: int, last_words: str) -> None:
    """The host takes a service's standard error for the reason that it ended."""
    os.write(2, last_words.encode(errors="replace"))
    os._exit(code)
