"""Guests of one makeup, restored ahead of demand. Each is handed out once."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable

from cloche.errors import ClocheError
from cloche.host.guest import Guest, destroyed_after
from cloche.host.sandbox import Makeup
from cloche.host.templates import Templates
from cloche.system.tasks import Tasks, all_settled

# A claim is usually followed by a command, which should not have to share the CPU with a refill.
_REFILL_DELAY = 0.25
_RETRY_DELAY = 10
# The agent clears up after a command a moment later, which should not be left for the claimant.
_WIND_DOWN = 0.06
log = logging.getLogger(__name__)


class Pool:
    def __init__(
        self, templates: Templates, makeup: Makeup, size: int, check_room: Callable[[], None]
    ) -> None:
        self._size, self._templates, self._check_room = size, templates, check_room
        self._ready: deque[Guest] = deque()
        self._wanted = asyncio.Event()
        self._tasks = Tasks()
        self._tasks.spawn(self._keep_full(makeup))

    def __len__(self) -> int:
        return len(self._ready)

    def take(self) -> Guest | None:
        if not self._ready:
            return None
        self._wanted.set()
        (guest := self._ready.popleft()).machine.thaw()
        return guest

    async def _keep_full(self, makeup: Makeup) -> None:
        while True:
            await asyncio.sleep(_REFILL_DELAY)
            while len(self._ready) < self._size:
                try:
                    await self._add(makeup)
                except (ClocheError, OSError, asyncio.TimeoutError) as error:
                    log.warning("the pool can't be filled: %s", error)
                    await asyncio.sleep(_RETRY_DELAY)
            self._wanted.clear()
            await self._wanted.wait()

    async def _add(self, makeup: Makeup) -> None:
        self._check_room()
        guest = await self._templates.restore(makeup)
        async with destroyed_after(guest, only_on_failure=True):
            # A machine's first requests pay for faulting its memory back in.
            guest.settle("pooled", self._templates.max_tasks)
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
