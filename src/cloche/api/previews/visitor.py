"""A visitor's connection, which is cut once the visitor has left or stopped reading."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import Protocol

from cloche.network.pipes import Pipe, Wrapped

_GLANCE, _BULK = 5, 16 << 10


class Connection(Pipe, Protocol):
    def has_hung_up(self) -> bool: ...


class Visitor(Wrapped):
    def __init__(self, inner: Connection, stall_timeout: float, cut: Callable[[], object]) -> None:
        super().__init__(inner)
        self._socket, self._stall_timeout, self._cut = inner, stall_timeout, cut
        self._loop, self._glance = asyncio.get_running_loop(), min(_GLANCE, stall_timeout)
        self._last_moved, self._is_writing, self._had_bulk = self._loop.time(), False, False

    async def read(self) -> bytes:
        if self._had_bulk:
            # A socket that always has more would never let the loop run anything else.
            await asyncio.sleep(0)
        data = await self.inner.read()
        self._last_moved, self._had_bulk = self._loop.time(), len(data) >= _BULK
        return data

    async def write(self, data: bytes) -> None:
        self._last_moved, self._is_writing = self._loop.time(), True
        await self.inner.write(data)
        self._last_moved, self._is_writing = self._loop.time(), False

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """While an app has nothing to say, nothing else would notice that its visitor has gone."""
        self._timer = self._loop.call_later(self._glance, self._look)
        try:
            yield
        finally:
            self._timer.cancel()

    def _look(self) -> None:
        still = self._loop.time() - self._last_moved
        has_stalled = self._is_writing and still >= self._stall_timeout
        if has_stalled or (still >= self._glance and self._socket.has_hung_up()):
            self._cut()
        else:
            self._timer = self._loop.call_later(self._glance, self._look)
