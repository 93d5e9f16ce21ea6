"""One sandbox's share of the network, and of the server's time."""

from __future__ import annotations

import asyncio
import time
from collections import deque

from cloche.network.pipes import Pipe, Wrapped
from cloche.network.tally import Tally

_STEPS_AT_A_TURN = 4
_BURST_SECONDS = 0.1


class _Rate:
    def __init__(self) -> None:
        self.bytes_per_s: float | None = None
        self._paid_until = 0.0

    def charge(self, count: int) -> None:
        if self.bytes_per_s:
            start = max(self._paid_until, time.monotonic() - _BURST_SECONDS)
            self._paid_until = start + count / self.bytes_per_s

    def debt(self) -> float:
        return self._paid_until - time.monotonic() if self.bytes_per_s else 0


class Meter:
    """The limit on bandwidth holds for each direction by itself."""

    def __init__(self, tally: Tally) -> None:
        self.tally, self.sending, self.receiving = tally, _Rate(), _Rate()
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._steps = 0
        self.last_used = 0.0

    def limit(self, mb_per_s: float | None) -> None:
        self.sending.bytes_per_s = self.receiving.bytes_per_s = mb_per_s and mb_per_s * 1e6

    async def turn(self) -> None:
        """A few steps of a sandbox's run in each round of the loop, however many are ready."""
        if not self._steps:
            asyncio.get_running_loop().call_soon(self._next_round)
        self._steps += 1
        if self._steps > _STEPS_AT_A_TURN:
            self._waiting.append(waiter := asyncio.get_running_loop().create_future())
            await waiter

    def _next_round(self) -> None:
        self._steps = 0
        while self._waiting and self._steps < _STEPS_AT_A_TURN:
            if not (waiter := self._waiting.popleft()).done():
                waiter.set_result(None)
                self._steps += 1
        if self._steps:
            asyncio.get_running_loop().call_soon(self._next_round)


class Metered(Wrapped):
    """The guest's end of a connection. Only a stream's pieces may be cut smaller."""

    def __init__(self, inner: Pipe, meter: Meter, *, is_stream: bool) -> None:
        super().__init__(inner)
        self._meter, self._is_stream = meter, is_stream
        self._held = b""

    def _piece_size(self, rate: _Rate, whole: int) -> int:
        if not (rate.bytes_per_s and self._is_stream):
            return max(whole, 1)
        return max(int(rate.bytes_per_s * _BURST_SECONDS), 1024)

    async def _pay(self, rate: _Rate, count: int) -> None:
        rate.charge(count)
        self._meter.last_used = time.monotonic()
        if (debt := rate.debt()) > 0:
            await asyncio.sleep(debt)
        await self._meter.turn()

    async def read(self) -> bytes:
        self._held = self._held or await self.inner.read()
        size = self._piece_size(self._meter.sending, len(self._held))
        await self._pay(self._meter.sending, min(size, len(self._held)))
        data, self._held = self._held[:size], self._held[size:]
        if data:
            self._meter.tally.add(0, len(data))
        return data

    async def write(self, data: bytes) -> None:
        size = self._piece_size(self._meter.receiving, len(data))
        for start in range(0, len(data), size):
            await self._pay(self._meter.receiving, len(piece := data[start : start + size]))
            await self.inner.write(piece)
            self._meter.tally.add(len(piece), 0)
