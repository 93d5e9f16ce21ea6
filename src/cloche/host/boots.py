"""Each makeup is booted once, warmed and checkpointed. Sandboxes are restored from that."""

from __future__ import annotations

import asyncio
import hashlib
import logging
import os
from collections import Counter, defaultdict
from pathlib import Path

from cloche.errors import EngineError
from cloche.host import agent_code
from cloche.host.factory import Factory
from cloche.host.guest import Guest, destroyed_after
from cloche.host.makeup import Makeup
from cloche.host.networks import furnish
from cloche.network.commons import Furnishing
from cloche.system.storage import draft_folder, publish, remove_tree
from cloche.version import __version__

MAX_KEPT = 16
_INIT_DEADLINE = 600
log = logging.getLogger(__name__)


class Boots:
    """They are a cache: any may be removed while no server runs."""

    def __init__(
        self, folder: Path, scratch: Path, factory: Factory, furnishing: Furnishing
    ) -> None:
        self._folder, self._scratch, self._factory = folder, scratch, factory
        self.max_tasks, self._furnishing = factory.max_tasks, furnishing
        self._making: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._makings: Counter[Path] = Counter()
        self._in_use: Counter[Path] = Counter()

    def path(self, makeup: Makeup) -> Path:
        cpu = self._factory.roster[makeup.isolation].cpu_features()
        key = f"{makeup.model_dump_json()} {agent_code.digest()} {cpu} {__version__}"
        key += self._furnishing.digest
        return self._folder / f"{makeup.image[:16]}-{hashlib.sha256(key.encode()).hexdigest()[:24]}"

    async def restore(self, makeup: Makeup) -> Guest:
        path = self.path(makeup)
        self._in_use[path] += 1
        try:
            tried = self._makings[path]
            if path.exists():
                os.utime(path)
                try:
                    return await self._factory.restore(makeup, path)
                except EngineError as error:
                    log.warning("booting %s again: %s", path.name, error)
            async with self._making[path]:
                # Another caller may have made it, or mended it, meanwhile.
                if self._makings[path] == tried:
                    await remove_tree(path)
                    await self._make(makeup, path)
                    self._makings[path] += 1
            return await self._factory.restore(makeup, path)
        finally:
            self._in_use[path] -= 1

    async def forget(self, image: str) -> None:
        for path in self._folder.glob(f"{image[:16]}-*"):
            if not self._in_use[path]:
                await remove_tree(path)

    async def _make(self, makeup: Makeup, path: Path) -> None:
        async with draft_folder(self._scratch) as draft:
            async with destroyed_after(await self._factory.boot(makeup)) as guest:
                guest.settle("booted", self.max_tasks)
                await furnish(guest, self._furnishing)
                await guest.run_quietly(self._factory.roster[makeup.isolation].warm_up)
                # Or every sandbox of this makeup would be born with the same failure.
                if makeup.init and not await guest.start_init(makeup.init, _INIT_DEADLINE):
                    raise EngineError(
                        f"a unit of {makeup.init} failed, or took over {_INIT_DEADLINE} s to start",
                        "Try again when the host is less busy, or with more memory_mib.",
                    )
                async with guest.channel.held():
                    await guest.machine.checkpoint(draft)
            await asyncio.to_thread(publish, draft, path)
        oldest_first = sorted(self._folder.iterdir(), key=lambda each: each.stat().st_mtime)
        for old in oldest_first[:-MAX_KEPT]:
            if not self._in_use[old]:
                await remove_tree(old)
