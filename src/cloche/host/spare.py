"""One machine with nothing loaded, so that a fork need not wait for the engine to start."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from cloche.engines.interface import Machine
from cloche.host.sandbox import Makeup
from cloche.system.tasks import Tasks


class Spare:
    def __init__(self) -> None:
        self.on_gone: Callable[[], None] = lambda: None
        self._kept: tuple[Makeup, Machine, asyncio.Task[None]] | None = None
        self._tasks = Tasks()

    def __bool__(self) -> bool:
        return self._kept is not None

    def keep(self, makeup: Makeup, machine: Machine) -> None:
        machine.freeze()
        self._kept = (makeup, machine, self._tasks.spawn(self._watch(machine)))

    def take(self, makeup: Makeup) -> Machine | None:
        if not self._kept or self._kept[0] != makeup:
            return None
        (_, machine, watcher), self._kept = self._kept, None
        watcher.cancel()
        machine.thaw()
        return machine

    async def _watch(self, machine: Machine) -> None:
        await machine.ended()
        self._kept = None
        await machine.destroy()
        self.on_gone()

    async def close(self) -> None:
        if self._kept and (machine := self.take(self._kept[0])):
            await machine.destroy()
        await self._tasks.drain(5)
