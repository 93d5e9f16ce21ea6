"""A command's processes in a v2 cgroup, which the kernel kills as a whole."""

from __future__ import annotations

import os

from cloche.guest.family import Family
from cloche.guest.root import CGROUPS
from cloche.guest.small_files import read, tell

COMMANDS = f"{CGROUPS}/cloche"
OOM_SCORE, NEVER_KILLED = "/proc/self/oom_score_adj", "-1000"


class LinuxFamily(Family):
    def __init__(self, name: str) -> None:
        super().__init__(COMMANDS, name)
        tell(f"{self.folder}/memory.oom.group", "1")

    def __enter__(self) -> None:
        tell(f"{self.folder}/cgroup.procs", "0")
        # A child takes its parent's score. Process 1 is spared whatever its own.
        if os.getpid() != 1:
            tell(OOM_SCORE, "0")

    def __exit__(self, *_: object) -> None:
        if os.getpid() != 1:
            tell(OOM_SCORE, NEVER_KILLED)
        tell(f"{CGROUPS}/cgroup.procs", "0")

    def kill(self, reason: str) -> None:
        self.killed_for = self.killed_for or reason
        try:
            tell(f"{self.folder}/cgroup.kill", "1")
        except FileNotFoundError:
            pass

    def why_killed(self) -> str | None:
        events = read(f"{self.folder}/memory.events")
        starved = b"oom_kill " in events and b"oom_kill 0" not in events
        return self.killed_for or ("out_of_memory" if starved else None)

    def remove_if_empty(self) -> bool:
        if b"populated 1" in read(f"{self.folder}/cgroup.events"):
            return False
        try:
            os.rmdir(self.folder)
        except OSError:
            # Root may have made cgroups of its own in it.
            for folder, _, _ in os.walk(self.folder, topdown=False):
                os.rmdir(folder)
        return True
