"""On a crowded host, a machine that is asked something and has used little CPU goes first.

Each earns half a core, or its part of half the host where several are short. What it has earned and
not used, up to a bound, is its credit. So busy ones can't stay in favour by being asked, and the
others are slowed but never starved.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from typing import ClassVar

from cloche.system.cgroups import Cgroup

_SPAN, _CORES_EARNED, _MOST_CREDIT = 0.25, 0.5, 0.25
_CORES_FOR_ALL = len(os.sched_getaffinity(0)) / 2


class Favour:
    _short: ClassVar[set[Favour]] = set()
    """Those that are being asked, and have less than all their credit."""

    def __init__(self, cgroup: Cgroup) -> None:
        self._cgroup = cgroup
        self._credit, self._reviewed = _MOST_CREDIT, time.monotonic()
        self._used: float | None = None
        self._is_favoured = self._was_asked = False
        self._next: asyncio.Handle | None = None

    def ask(self) -> None:
        """For each request. A machine that gets none is not looked at."""
        self._was_asked = True
        self._next = self._next or asyncio.get_running_loop().call_soon(self._review)

    def end(self) -> None:
        if self._next:
            self._next.cancel()
        self._short.discard(self)
        self._set(False)

    def _review(self) -> None:
        now, used = time.monotonic(), self._cgroup.cpu_seconds() or 0
        spent = 0 if self._used is None else used - self._used
        cores = min(_CORES_EARNED, _CORES_FOR_ALL / len(self._short | {self}))
        credit = self._credit + cores * (now - self._reviewed) - spent
        # What it has used while in favour is owed in full.
        least = credit if self._is_favoured else min(self._credit, -_MOST_CREDIT)
        self._credit = min(max(credit, least), _MOST_CREDIT)
        is_short = self._was_asked and self._credit < _MOST_CREDIT
        (self._short.add if is_short else self._short.discard)(self)
        self._reviewed, self._used = now, used
        self._set(self._was_asked and self._credit > 0)
        loop = asyncio.get_running_loop()
        self._next = loop.call_later(_SPAN, self._review) if self._was_asked else None
        self._was_asked = False

    def _set(self, is_favoured: bool) -> None:
        if is_favoured != self._is_favoured:
            self._is_favoured = is_favoured
            with contextlib.suppress(OSError):
                self._cgroup.weigh(is_favoured=is_favoured)
