"""One set-up for the whole server, whose progress any number of clients can follow."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncGenerator, Callable

from pydantic import BaseModel, Field

from cloche.config import Config
from cloche.engines.interface import Engine
from cloche.host.builder import run_build
from cloche.images.assets import Assets, Installed
from cloche.images.first_use import set_up
from cloche.system.tasks import Tasks


class Progress(BaseModel):
    step: str
    done: float | None = Field(description="From 0 to 1, where that is known.")


class Setup:
    def __init__(self, assets: Assets, engine: Engine, settings: Callable[[], Config]) -> None:
        self._assets, self._engine, self._settings = assets, engine, settings
        self._installed: Installed | None = None
        self._work: asyncio.Task[Installed] | None = None
        self._progress = Progress(step="Starting", done=None)
        self._tasks = Tasks()

    def is_pending(self) -> bool:
        return self._installed is None and self._assets.installed() is None

    async def installed(self) -> Installed:
        self._installed = self._installed or await asyncio.shield(self._begin())
        return self._installed

    async def follow(self) -> AsyncGenerator[Progress]:
        work, shown = self._begin(), None
        while not work.done():
            if shown != self._progress:
                yield (shown := self._progress)
            await asyncio.wait([work], timeout=0.1)
        work.result()

    def _begin(self) -> asyncio.Task[Installed]:
        """It goes on when its clients leave. After a failure, the next call tries again."""
        if self._work is None or (self._work.done() and self._work.exception()):
            self._work = self._tasks.spawn(self._run())
        return self._work

    async def _run(self) -> Installed:
        await self._engine.check_host()
        # Read anew, because a failure's hint sends people to config.toml.
        settings = self._settings()
        chosen = settings.gvisor.runsc
        runsc = await asyncio.to_thread(self._assets.keep_runsc, chosen) if chosen else None
        if runsc:
            await self._engine.version(runsc)
        builder = functools.partial(run_build, self._engine, runsc)
        found = self._assets.installed() or await set_up(
            self._assets, settings.debian.mirror, builder, self._report
        )
        return Installed(runsc=runsc or found.runsc, image=found.image)

    def _report(self, step: str, done: float | None) -> None:
        self._progress = Progress(step=step, done=done)

    async def close(self) -> None:
        await self._tasks.drain(0)
