"""All that descends from one command, daemons too, held in a cgroup inside the guest."""

from __future__ import annotations

import os

from cloche.guest.small_files import read

# Room for root's commands beside those of a user who is at the limit.
SPARE_TASKS = 32


class Family:
    """Inside a `with` block the agent is a member, so a child is one from its first instruction."""

    def __init__(self, parent: str, name: str) -> None:
        self.name, self.folder = name, f"{parent}/{name}"
        self.killed_for: str | None = None
        os.mkdir(self.folder)

    def __enter__(self) -> None:
        raise NotImplementedError

    def __exit__(self, *_: object) -> None:
        raise NotImplementedError

    def kill(self, reason: str) -> None:
        raise NotImplementedError

    def remove_if_empty(self) -> bool:
        raise NotImplementedError

    def announce_resize(self) -> None:
        """Where the kernel does not."""

    def why_killed(self) -> str | None:
        return self.killed_for

    def pids(self) -> set[int]:
        return {int(word) for word in read(f"{self.folder}/cgroup.procs").split()} - {os.getpid()}


def signal_all(pids: set[int], number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except ProcessLookupError:
            pass
