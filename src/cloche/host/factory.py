"""Turns a makeup into a running guest, a few at a time."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable
from pathlib import Path

from cloche.engines.interface import Engine, MachineSpec
from cloche.host import agent_code
from cloche.host.guest import Guest
from cloche.host.sandbox import Makeup
from cloche.images.assets import Assets


class Factory:
    def __init__(self, engine: Engine, assets: Assets, max_tasks: int) -> None:
        self.engine, self.assets, self.max_tasks = engine, assets, max_tasks
        self._turns = asyncio.Semaphore(2 * len(os.sched_getaffinity(0)))

    async def boot(self, makeup: Makeup) -> Guest:
        async with self._turns:
            return await Guest.boot(self.engine, self._spec(makeup))

    async def restore(
        self, makeup: Makeup, checkpoint: Path, written: Awaitable[object] | None = None
    ) -> Guest:
        async with self._turns:
            return await Guest.restore(self.engine, self._spec(makeup), checkpoint, written)

    def _spec(self, makeup: Makeup) -> MachineSpec:
        image = self.assets.image(makeup.image)
        return MachineSpec(makeup.build, image, makeup.size, self.max_tasks, agent_code.argv())
