"""All that descends from one command, daemons too, held in a cgroup inside the guest."""

from __future__ import annotations

import os
import signal

from cloche.guest.root import CGROUPS


class Family:
    def __init__(self, name: str, max_tasks: int) -> None:
        self.name = name
        self.killed_for: str | None = None
        self._folder = f"{CGROUPS}/{name}"
        os.mkdir(self._folder)
        _put(f"{self._folder}/pids.max", max_tasks)

    def __enter__(self) -> None:
        """Bring the calling thread in, so that a child belongs from its first instruction."""
        _put(f"{self._folder}/tasks", 0)

    def __exit__(self, *_: object) -> None:
        _put(f"{CGROUPS}/tasks", 0)

    def pids(self) -> set[int]:
        return {int(word) for word in _get(f"{self._folder}/cgroup.procs").split()} - {1}

    def tasks(self) -> int:
        return int(_get(f"{self._folder}/pids.current") or 0)

    def resident_pages(self) -> int:
        return sum(int((_get(f"/proc/{pid}/statm") or b"0 0").split()[1]) for pid in self.pids())

    def kill(self, reason: str) -> None:
        self.killed_for = self.killed_for or reason
        # With no room for new tasks, a fork bomb can't outrun the loop.
        _put(f"{self._folder}/pids.max", 0)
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


def _put(path: str, number: int) -> None:
    fd = os.open(path, os.O_WRONLY)
    try:
        os.write(fd, b"%d" % number)
    finally:
        os.close(fd)


def _get(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
