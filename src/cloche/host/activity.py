"""Whether anything is being asked of a sandbox, and when something last was."""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Iterator

from cloche.network.pipes import Pipe, Wrapped

# How long a pause waits for each kind of request that is under way.
BRIEF, AWAITING, COPYING = 5.0, 0.0, math.inf


class Activity:
    def __init__(self) -> None:
        self._last = time.monotonic()
        self._users: list[float] = []

    def touch(self) -> None:
        self._last = time.monotonic()

    @property
    def last(self) -> float:
        return time.monotonic() if self._users else self._last

    @contextlib.contextmanager
    def used(self, patience: float) -> Iterator[None]:
        self._users.append(patience)
        try:
            yield
        finally:
            self._users.remove(patience)
            self.touch()

    async def settled(self) -> None:
        """Precondition: no new request gets in."""
        began = time.monotonic()
        while max(self._users, default=0) > time.monotonic() - began:
            await asyncio.sleep(0.005)


class Noticed(Wrapped):
    """Tells of all that crosses it. A connection that is silent is no activity."""

    def __init__(self, inner: Pipe, on_traffic: Callable[[], None]) -> None:
        super().__init__(inner)
        self._on_traffic = on_traffic

    async def read(self) -> bytes:
        data = await self.inner.read()
        self._on_traffic()
        return data

    async def write(self, data: bytes) -> None:
        self._on_traffic()
        await self.inner.write(data)
