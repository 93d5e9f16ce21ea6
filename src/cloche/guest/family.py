"""All that descends from one command, daemons too, held in a cgroup inside the guest."""

from __future__ import annotations

import os
import signal

from cloche.guest.root import CGROUPS


class Family:
    def __init__(self, name: str) -> None:
        self.name = name
        self.killed_for: str | None = None
        self._folder = f"{CGROUPS}/{name}"
        os.mkdir(self._folder)

    def __enter__(self) -> None:
        """Bring the calling thread in, so that a child belongs from its first instruction."""
        _join(self._folder)

    def __exit__(self, *_: object) -> None:
        _join(CGROUPS)

    def pids(self) -> set[int]:
        return {int(word) for word in _get(f"{self._folder}/cgroup.procs").split()} - {1}

    def tasks(self) -> int:
        return int(_get(f"{self._folder}/pids.current") or 0)

    def resident_bytes(self) -> int:
        sizes = ((_get(f"/proc/{pid}/statm") or b"0 0").split() for pid in self.pids())
        return sum(int(pages[1]) for pages in sizes) * os.sysconf("SC_PAGE_SIZE")

    def kill(self, reason: str) -> None:
        self.killed_for = self.killed_for or reason
        done: set[int] = set()
        while fresh := self.pids() - done:
            done |= fresh
            for pid in fresh:
                try:
                    os.kill(pid, signal.SIGKILL)
                except ProcessLookupError:
                    pass

    def remove_if_empty(self) -> bool:
        if self.tasks():
            return False
        try:
            os.rmdir(self._folder)
        except OSError:
            return not os.path.isdir(self._folder)
        return True


def _join(cgroup: str) -> None:
    fd = os.open(f"{cgroup}/tasks", os.O_WRONLY)
    try:
        os.write(fd, b"0")
    finally:
        os.close(fd)


def _get(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
