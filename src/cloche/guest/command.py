"""One command: its pipes or terminal, its output, its time-out and its end."""

from __future__ import annotations

import fcntl
import os
import struct
import termios
from functools import partial

from cloche.guest import accounts, root
from cloche.guest.backlog import Backlog
from cloche.guest.children import Children
from cloche.guest.family import signal_all
from cloche.guest.feed import Feed
from cloche.guest.link import Stream
from cloche.guest.loop import READ, Loop
from cloche.guest.refusal import Refusal
from cloche.guest.small_files import read
from cloche.wire import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message

STDOUT, STDERR = 1, 2
_SIGKILL = 9
_READ_SIZE = 64 << 10
_LARGEST_PIPE = 1 << 20
_NOTE_DELAY = 0.05


class Command:
    def __init__(self, loop: Loop, children: Children, request: Message) -> None:
        self._loop = loop
        self._backlog = Backlog()
        self._reader: Stream | None = None
        self._note = b""
        self._killed_alone_for: str | None = None
        self._sources: dict[int, int] = {}
        self._terminal: int | None = None
        self._input: int | None = None
        self.outcome: Message | None = None
        account = accounts.find(request.get("user"))
        size = request.get("pty")
        env = account.environment() | ({"TERM": "xterm-256color"} if size else {}) | request["env"]
        theirs: list[int] = []
        try:
            stdio = (
                self._open_pty(theirs, size) if size else self._open_pipes(theirs, request["stdin"])
            )
            for fd in theirs:
                # Or the command could not open /dev/stdout.
                os.fchown(fd, account.uid, account.gid)
            self.family = children.new_family(request["id"])
            self.pid = children.spawn(
                _argv(request),
                account=account,
                cwd=account.resolve(request["cwd"]) if request.get("cwd") else account.start(),
                env=env,
                stdio=stdio,
                family=self.family,
                on_exit=self._exited,
            )
        except Exception:
            theirs += [*self._sources, *([] if self._input is None else [self._input])]
            raise
        finally:
            for fd in theirs:
                os.close(fd)
        self.feed = Feed(loop, self._input, is_terminal=bool(size))
        self._spares_children = request.get("spares_children")
        if request.get("timeout"):
            loop.after(request["timeout"], self._time_out)

    def _open_pipes(self, theirs: list[int], wants_input: bool) -> list[int | str]:
        stdio: list[int | str] = ["/dev/null"]
        if wants_input:
            stdio[0], self._input = ends = os.pipe()
            theirs.append(ends[0])
            os.set_blocking(self._input, False)
        for stream in (STDOUT, STDERR):
            ours, end = os.pipe()
            os.set_blocking(ours, False)
            self._sources[ours] = stream
            theirs.append(end)
            stdio.append(end)
        return stdio

    def _open_pty(self, theirs: list[int], size: list[int]) -> list[int | str]:
        self._terminal, replica = os.openpty()
        self._sources[self._terminal] = STDOUT
        theirs.append(replica)
        self._input = os.dup(self._terminal)
        os.set_blocking(self._terminal, False)
        fcntl.ioctl(self._terminal, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))
        return [os.ttyname(replica), 0, 0]

    def attach(self, stream: Stream, offset: int, is_in_a_hurry: bool = True) -> None:
        """Waking the host for the pid alone would take a CPU from a short command."""
        if self._reader:
            self._reader.close({"error": "wrong_state", "message": "another reader took over"})
        self._reader = stream
        self._backlog.rewind(offset)
        self._note = frames.pack({"pid": self.pid, "offset": self._backlog.offset})
        self._send_note() if is_in_a_hurry else self._loop.after(_NOTE_DELAY, self._send_note)
        stream.on_change = self._pump
        self._pump()

    def _send_note(self) -> None:
        if self._reader and self._note:
            self._loop.cancel(self._send_note)
            self._reader.try_send(self._note, frames.NOTE)
            self._note = b""

    def resize(self, rows: int, cols: int) -> None:
        if self._terminal is None or self.outcome:
            raise Refusal("wrong_state", "the command has no terminal")
        fcntl.ioctl(self._terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, cols, 0, 0))
        self.family.announce_resize()

    def signal(self, number: int) -> None:
        """To its process group, as a terminal would send it."""
        if not self.outcome:
            signal_all({-self.pid}, number)

    def _time_out(self) -> None:
        if self._spares_children:
            self._killed_alone_for = "timeout"
            signal_all({self.pid}, _SIGKILL)
        else:
            self.family.kill("timeout")

    def _read(self, fd: int) -> int:
        try:
            data = os.read(fd, _READ_SIZE)
        except BlockingIOError:
            return 0
        except OSError:
            data = b""
        if not data:
            if fd == self._terminal:
                self._terminal = None
            del self._sources[fd]
            self._loop.close(fd)
        elif not self.outcome:
            self._backlog.add(self._sources[fd], data)
        return len(data)

    def _on_readable(self, fd: int) -> None:
        self._read(fd)
        self._pump()

    def _pump(self) -> None:
        if self._reader and (self.outcome or self._backlog.peek()):
            send = partial(self._send, self._reader)
            self._reader.in_one_write(send) if self._note or self.outcome else send()
        for fd in self._sources:
            if self.outcome or self._backlog.has_room():
                self._loop.watch(fd, READ, partial(self._on_readable, fd))
            else:
                self._loop.unwatch(fd)

    def _send(self, reader: Stream) -> None:
        self._send_note()
        while (piece := self._backlog.peek()) and reader.try_send(piece):
            self._backlog.advance()
        if self.outcome and not self._backlog.peek():
            reader.close(self.outcome)

    def _exited(self, code: int) -> None:
        """What daemons write from now on is read and dropped, so that they never block."""
        self._loop.cancel(self._time_out)
        for fd in list(self._sources):
            taken = 0
            while taken <= _LARGEST_PIPE and (count := self._read(fd)):
                taken += count
        killed_for = (self._killed_alone_for or self.family.why_killed()) if code else None
        self.outcome = {
            "exit_code": 128 - code if code < 0 else code,
            "signal": -code if code < 0 else None,
            "end_reason": killed_for or ("signaled" if code < 0 else "exited"),
        }
        self.feed.close()
        self._pump()

    def release_output(self) -> None:
        self._backlog, self._reader = Backlog(), None


def _argv(request: Message) -> list[str]:
    """With a `module`, it is one of the agent's own programs, and any `cmd` gives its arguments."""
    cmd: str | list[str] = request.get("cmd", [])
    if module := request.get("module"):
        python = frames.unpack(read(f"{root.AGENT}/python.json"))["argv"]
        return [*python, f"{root.AGENT}/start.pyc", module, *cmd[1:]]
    if isinstance(cmd, list):
        return cmd
    for shell in ("/bin/bash", "/bin/sh"):
        if os.access(shell, os.X_OK):
            return [shell, "-c", cmd]
    # Plain words mean the same without one.
    if (words := cmd.split()) and all(c.isalnum() or c in " -_./:,=+@%" for c in cmd):
        return words
    raise Refusal("program_not_found", "the image has no /bin/sh: give the command as a list")
