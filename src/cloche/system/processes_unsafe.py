"""Host processes by descriptor, so that a reused pid is never signalled. Uses ctypes and /proc."""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import os
import signal
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

_libc = ctypes.CDLL(None, use_errno=True)
# Some Python builds lack os.pidfd_open. These numbers are the same on every architecture.
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434
_PR_SET_CHILD_SUBREAPER = 36


class HostProcess:
    """A process that need not be our child. Raises ProcessLookupError if it is gone."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._fd: int = _libc.syscall(_PIDFD_OPEN, pid, 0)
        if self._fd < 0:
            raise OSError(number := ctypes.get_errno(), os.strerror(number))
        self._loop = asyncio.get_running_loop()
        self._ended = asyncio.Event()
        self._loop.add_reader(self._fd, self.close)

    def kill(self, number: signal.Signals = signal.SIGKILL) -> None:
        if self._fd >= 0:
            _libc.syscall(_PIDFD_SEND_SIGNAL, self._fd, int(number), None, 0)

    async def wait(self) -> None:
        await self._ended.wait()

    def close(self) -> None:
        """Stop watching. This happens by itself when the process ends."""
        if self._fd >= 0:
            self._loop.remove_reader(self._fd)
            os.close(self._fd)
            self._fd = -1
            self._ended.set()


def adopt_orphans() -> None:
    """Become the parent of engines that detach, so that none lingers as a zombie."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


@cache
def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def birth(pid: int) -> str | None:
    """A mark that tells a live process from any other that had or will have its pid."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if fields[0] == b"Z" else f"{boot_id()}/{int(fields[19])}"


def children_of(pid: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_bytes().split())
    return found


def cpu_seconds(pid: int) -> float:
    """Of a process and all that descends from it, alive or waited for."""
    ticks, pending = 0, [pid]
    while pending:
        with contextlib.suppress(OSError, IndexError):
            line = Path(f"/proc/{(each := pending.pop())}/stat").read_bytes()
            ticks += sum(map(int, line.rpartition(b")")[2].split()[11:15]))
            pending += children_of(each)
    return ticks / os.sysconf("SC_CLK_TCK")


def with_argument(argument: str) -> Iterator[int]:
    """Pids of the processes whose command line has exactly this word."""
    for entry in os.listdir("/proc"):
        with contextlib.suppress(OSError):
            if entry.isdigit():
                words = Path("/proc", entry, "cmdline").read_bytes().split(b"\0")
                if argument.encode() in words:
                    yield int(entry)


def kib_fields(path: str) -> dict[str, int]:
    """The sizes in a file such as /proc/meminfo or /proc/PID/status, in bytes."""
    lines = (line.split() for line in Path(path).read_text(errors="replace").splitlines())
    return {words[0].rstrip(":"): int(words[1]) << 10 for words in lines if words[2:] == ["kB"]}


def private_bytes(pid: int) -> int:
    """The pages that no file backs, less any that hold generated code."""
    total, is_code = 0, False
    for words in map(str.split, Path(f"/proc/{pid}/smaps").read_text().splitlines()):
        if not words[0].endswith(":"):
            is_code = words[1].startswith("rwx")
        elif words[0] == "Anonymous:" and not is_code:
            total += int(words[1]) << 10
    return total


def memfd_bytes(pid: int) -> int:
    """The memory behind a process's memfds, mapped or not."""
    return _open_bytes(pid, lambda name: name.startswith("/memfd:"))


def removed_bytes(pid: int, folder_name: str) -> int:
    """The disk behind files that were below a folder of that name, and that it holds open."""
    return _open_bytes(pid, lambda name: f"/{folder_name}/" in name and name.endswith(" (deleted)"))


def resident_bytes(pid: int) -> int:
    """Of a process and its children, less the cache of files."""
    total = 0
    for each in (pid, *children_of(pid)):
        with contextlib.suppress(OSError):
            total += kib_fields(f"/proc/{each}/status").get("RssAnon", 0)
    return total + memfd_bytes(pid)


def _open_bytes(pid: int, counts: Callable[[str], bool]) -> int:
    files: dict[int, int] = {}
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                if counts(os.readlink(entry)):
                    status = os.stat(entry)
                    files[status.st_ino] = status.st_blocks * 512
    return sum(files.values())
