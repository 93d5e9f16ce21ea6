"""Kills the greedy command before the host's limits kill the whole sandbox.

gVisor has no out-of-memory killer, and its pids.max does not add up over cgroups. This is a
courtesy to the user and no defence: the limits that hold are the host's.
"""

from __future__ import annotations

from cloche.guest.children import Children
from cloche.guest.family import Family
from cloche.guest.linux_unsafe import pressure
from cloche.guest.loop import Loop

_RESERVE = 16 << 20
_FASTEST_GROWTH = 4 << 30
_SOONEST, _LATEST = 0.01, 0.25


class Guard:
    def __init__(self, loop: Loop, children: Children) -> None:
        self.max_tasks = 1024
        self._loop, self._children = loop, children
        self._running = False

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
        free, tasks = pressure()
        self._loop.after(min(max(free / _FASTEST_GROWTH, _SOONEST), _LATEST), self._check)
        if free < _RESERVE:
            # What is already dying stays the largest until its memory is back.
            max(families, key=Family.resident_pages).kill("out_of_memory")
        elif tasks > self.max_tasks:
            max(families, key=Family.tasks).kill("process_limit")
