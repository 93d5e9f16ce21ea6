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
from cloche.host.spare import Spare
from cloche.images.assets import Assets


class Factory:
    def __init__(self, engine: Engine, assets: Assets, max_tasks: int) -> None:
        self.engine, self.assets, self.max_tasks = engine, assets, max_tasks
        self.spare = Spare()
        self._turns = asyncio.Semaphore(2 * len(os.sched_getaffinity(0)))

    async def boot(self, makeup: Makeup) -> Guest:
        async with self._turns:
            return await Guest.boot(self.engine, self._spec(makeup))

    async def restore(
        self, makeup: Makeup, checkpoint: Path, written: Awaitable[object] | None = None
    ) -> Guest:
        """The checkpoint is whole only after `written`. What needs no checkpoint is done first."""
        spec, machine = self._spec(makeup), self.spare.take(makeup)
        if not machine:
            async with self._turns:
                if written is None:
                    return await Guest.connect(await self.engine.restore(spec, checkpoint))
                machine = await self.engine.prepare(spec)
        try:
            # Without a turn: a guest that is slow to be saved must not hold up other sandboxes.
            if written is not None:
                await written
            async with self._turns:
                await machine.load(checkpoint)
        except BaseException:
            await asyncio.shield(machine.destroy())
            raise
        finally:
            # Only now, so that making the next spare takes no CPU from this load.
            self.spare.on_gone()
        return await Guest.connect(machine)

    async def prepare_spare(self, makeup: Makeup) -> None:
        if not self.spare:
            self.spare.keep(makeup, await self.engine.prepare(self._spec(makeup)))

    def _spec(self, makeup: Makeup) -> MachineSpec:
        image = self.assets.image(makeup.image)
        return MachineSpec(makeup.build, image, makeup.size, self.max_tasks, agent_code.argv())
