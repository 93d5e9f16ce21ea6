"""Deletes a throwaway sandbox once nobody has had a request open on it for a while."""

from __future__ import annotations

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Iterator

GRACE = 10
# Clients need time to notice that a server is back.
GRACE_AFTER_RESTART = 30


class Throwaways:
    def __init__(self, on_abandoned: Callable[[str], object]) -> None:
        self._on_abandoned = on_abandoned
        self._users: Counter[str] = Counter()
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def start_clock(self, sandbox_id: str, seconds: float = GRACE) -> None:
        self.stop_clock(sandbox_id)
        if not self._users[sandbox_id]:
            loop = asyncio.get_running_loop()
            self._timers[sandbox_id] = loop.call_later(seconds, self._on_abandoned, sandbox_id)

    def stop_clock(self, sandbox_id: str) -> None:
        if timer := self._timers.pop(sandbox_id, None):
            timer.cancel()

    @contextlib.contextmanager
    def in_use(self, sandbox_id: str) -> Iterator[None]:
        self.stop_clock(sandbox_id)
        self._users[sandbox_id] += 1
        try:
            yield
        finally:
            self._users -= Counter([sandbox_id])
            self.start_clock(sandbox_id)

    def close(self) -> None:
        for sandbox_id in list(self._timers):
            self.stop_clock(sandbox_id)
