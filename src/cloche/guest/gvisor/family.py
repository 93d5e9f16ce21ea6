"""A command's processes in gVisor's cgroups, which are v1 and only count."""

from __future__ import annotations

import os
import signal

from cloche.guest.family import Family, signal_all
from cloche.guest.root import CGROUPS
from cloche.guest.small_files import read, tell


class GvisorFamily(Family):
    def __enter__(self) -> None:
        tell(f"{self.folder}/tasks", "0")

    def __exit__(self, *_: object) -> None:
        tell(f"{CGROUPS}/tasks", "0")

    def kill(self, reason: str) -> None:
        self.killed_for = self.killed_for or reason
        done: set[int] = set()
        while fresh := self.pids() - done:
            done |= fresh
            signal_all(fresh, signal.SIGKILL)

    def announce_resize(self) -> None:
        # gVisor may not know the foreground group.
        signal_all(self.pids(), signal.SIGWINCH)

    def remove_if_empty(self) -> bool:
        if tasks(self):
            return False
        try:
            os.rmdir(self.folder)
        except OSError:
            return not os.path.isdir(self.folder)
        return True


def tasks(family: Family) -> int:
    return int(read(f"{family.folder}/pids.current") or 0)


def resident_bytes(family: Family) -> int:
    sizes = ((read(f"/proc/{pid}/statm") or b"0 0").split() for pid in family.pids())
    return sum(int(pages[1]) for pages in sizes) * os.sysconf("SC_PAGE_SIZE")
