"""Guests of one kind, restored ahead of demand. Each is handed out once."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

from cloche.errors import ClocheError
from cloche.host.guest import Guest, destroyed_after
from cloche.system.tasks import Tasks, all_settled

# A claim is usually followed by a command, which should not have to share the CPU with a refill.
_REFILL_DELAY = 0.25
_RETRY_DELAY = 10
# The agent clears up after a command a moment later, which should not be left for the claimant.
_WIND_DOWN = 0.06
log = logging.getLogger(__name__)
Restore = Callable[[], Awaitable[tuple[Guest, Sequence[str]]]]
"""Gives a new guest, and the commands that a sandbox will inherit with it."""


class Pool:
    def __init__(self, restore: Restore, size: int, max_tasks: int) -> None:
        self._restore, self.size, self._max_tasks = restore, size, max_tasks
        self._ready: deque[Guest] = deque()
        self._wanted = asyncio.Event()
        self._tasks = Tasks()
        self._tasks.spawn(self._keep_full())

    def __len__(self) -> int:
        return len(self._ready)

    def take(self) -> Guest | None:
        if not self._ready:
            return None
        self._wanted.set()
        (guest := self._ready.popleft()).machine.thaw()
        return guest

    async def _keep_full(self) -> None:
        while True:
            await asyncio.sleep(_REFILL_DELAY)
            while len(self._ready) < self.size:
                try:
                    await self._add()
                except (ClocheError, OSError, asyncio.TimeoutError) as error:
                    log.warning("the pool can't be filled: %s", error)
                    await asyncio.sleep(_RETRY_DELAY)
            self._wanted.clear()
            await self._wanted.wait()

    async def _add(self) -> None:
        guest, inherited = await self._restore()
        async with destroyed_after(guest, only_on_failure=True):
            # A machine's first requests pay for faulting its memory back in.
            guest.settle("pooled", self._max_tasks, inherited)
            await guest.run_quietly(["true"])
            await asyncio.sleep(_WIND_DOWN)
        guest.on_end = lambda reason: self._discard(guest)
        guest.machine.freeze()
        self._ready.append(guest)

    def _discard(self, guest: Guest) -> None:
        if guest in self._ready:
            self._ready.remove(guest)
            self._tasks.spawn(guest.destroy())
            self._wanted.set()

    async def close(self) -> None:
        await self._tasks.drain(0)
        guests, self._ready = self._ready, deque()
        await all_settled(guest.destroy() for guest in guests)
