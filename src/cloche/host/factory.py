"""Turns a makeup into a running guest, a few at a time."""

from __future__ import annotations

import asyncio
import os
from pathlib import Path

from cloche.engines.interface import MachineSpec
from cloche.engines.roster import Roster
from cloche.host import agent_code
from cloche.host.folders import Folders
from cloche.host.guest import Guest
from cloche.host.makeup import Makeup
from cloche.images.shelf import Shelf


class Factory:
    def __init__(self, roster: Roster, shelf: Shelf, folders: Folders, max_tasks: int) -> None:
        self.roster, self.shelf, self.max_tasks = roster, shelf, max_tasks
        self._folders = folders
        self._turns = asyncio.Semaphore(2 * len(os.sched_getaffinity(0)))

    async def boot(self, makeup: Makeup) -> Guest:
        async with self._turns:
            return await Guest.boot(self.roster[makeup.isolation], self._spec(makeup))

    async def restore(
        self, makeup: Makeup, checkpoint: Path, written: asyncio.Future[None] | None = None
    ) -> Guest:
        """The checkpoint is whole only after `written`. Until then, what needs none is done first.

        Two steps cost more than one, so they pay only in time that would else be spent waiting.
        """
        engine = self.roster[makeup.isolation]
        async with self._turns:
            if written is None or written.done():
                if written:
                    written.result()
                return await Guest.connect(await engine.restore(self._spec(makeup), checkpoint))
            machine = await engine.prepare(self._spec(makeup))
        try:
            # Without a turn: a guest that is slow to be saved must not hold up other sandboxes.
            await asyncio.shield(written)
            async with self._turns:
                await machine.load(checkpoint)
        except BaseException:
            await asyncio.shield(machine.destroy())
            raise
        return await Guest.connect(machine)

    def _spec(self, makeup: Makeup) -> MachineSpec:
        mounts = [
            each.size_mib or self._folders.check(each.folder or "", each.read_only)
            for each in makeup.mounts
        ]
        image, agent = self.shelf.path(makeup.image), agent_code.argv()
        return MachineSpec(
            makeup.build, image, makeup.size, self.max_tasks, agent, makeup.nested, mounts
        )
