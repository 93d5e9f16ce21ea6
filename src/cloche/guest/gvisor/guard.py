"""Kills the greedy command before the host's limits kill the whole sandbox.

gVisor has no out-of-memory killer, and its pids.max lets most forks through. This is a courtesy
to the user and no defence: the limits that hold are the host's.
"""

from __future__ import annotations

import threading
import time

from cloche.guest.children import Children
from cloche.guest.family import SPARE_TASKS
from cloche.guest.gvisor import family
from cloche.guest.linux_unsafe import limit_tasks_per_user, pressure
from cloche.guest.loop import Loop

_RESERVE = 16 << 20
_FASTEST_GROWTH = 4 << 30
_SOONEST, _LATEST = 0.01, 0.25
# What a killed command held comes back over this many seconds.
_RELEASE = 3


class Guard:
    def __init__(self, loop: Loop, children: Children) -> None:
        self._loop, self._children = loop, children
        self._max_tasks = 1 << 16
        self._running = False
        self._releasing_until = 0.0

    def limit_tasks(self, count: int) -> None:
        """Past it an ordinary user's fork fails, and root's command is killed."""
        self._max_tasks = count + SPARE_TASKS
        limit_tasks_per_user(count)

    def wake(self) -> None:
        """It runs only while commands do, so that an idle sandbox costs no CPU."""
        if not self._running:
            self._running = True
            self._loop.after(2 * _SOONEST, self._check)

    def _check(self) -> None:
        families = list(self._children.families.values())
        self._running = bool(families)
        if not families:
            return
        total, free, tasks = pressure()
        self._loop.after(min(max(free / _FASTEST_GROWTH, _SOONEST), _LATEST), self._check)
        if free < _RESERVE:
            largest = max(families, key=family.resident_bytes)
            if self._is_to_blame(family.resident_bytes(largest) / total):
                largest.kill("out_of_memory")
        elif tasks - threading.active_count() > self._max_tasks:
            largest = max(families, key=family.tasks)
            if self._is_to_blame(family.tasks(largest) / self._max_tasks):
                largest.kill("process_limit")

    def _is_to_blame(self, share: float) -> bool:
        """Soon after a kill, a small command is spared: the shortage is the dead one's."""
        if share < 0.25 and time.monotonic() < self._releasing_until:
            return False
        self._releasing_until = time.monotonic() + _RELEASE
        return True
