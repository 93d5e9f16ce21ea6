"""Fetches engines and builds images when they are first needed. Any client can follow that."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from cloche.config import Config
from cloche.engines import requirements
from cloche.engines.interface import Engine
from cloche.host.builder import run_build
from cloche.images import engine_builds
from cloche.images.assets import Assets
from cloche.images.building import build_image, fetch_packer
from cloche.images.recipes import Recipe
from cloche.images.viewer import fetch_terminal, fetch_viewer
from cloche.images.workshop import Report, Workshop, workshop
from cloche.system.tasks import Tasks


@dataclass(frozen=True)
class Need:
    """No recipe is needed where a snapshot brings the image. `packs` is for making one."""

    engine: Engine | None
    recipe: Recipe | None
    packs: bool = False
    viewer: bool = False
    terminal: bool = False


VIEWER, TERMINAL = Need(None, None, viewer=True), Need(None, None, terminal=True)


async def _nothing(need: Need) -> None:
    pass


class Setup:
    def __init__(self, assets: Assets, builder: Engine, settings: Callable[[], Config]) -> None:
        self._assets, self._builder, self._settings = assets, builder, settings
        self._work: dict[Need, asyncio.Task[tuple[str, str | None]]] = {}
        self._progress: tuple[str, float | None] = ("Starting", None)
        self._turn = asyncio.Lock()
        self.borrow: Callable[[Need], Awaitable[None]] = _nothing
        self.lend: Callable[[Need], Awaitable[None]] = _nothing
        """A fleet's hosts share what one of them has made."""
        self._tasks = Tasks()

    def is_pending(self, need: Need) -> bool:
        if (work := self._work.get(need)) and work.done() and not work.exception():
            return False
        lacks_image = bool(need.recipe and not self._assets.built(need.recipe))
        lacks_engine = bool(need.engine and not self._assets.fetched(need.engine.name))
        tools = [self._assets.packer] * need.packs + [self._assets.viewer] * need.viewer
        tools += [self._assets.terminal] * need.terminal
        return lacks_image or lacks_engine or not all(each.exists() for each in tools)

    async def ready(self, need: Need) -> tuple[str, str | None]:
        """The digests of the engine's build, and of the image."""
        work = self._begin(need)
        return work.result() if work.done() else await asyncio.shield(work)

    async def provide(self, need: Need, report: Report) -> str | None:
        """Returns the image's digest."""
        work = self._begin(need)
        while self.is_pending(need) and not work.done():
            report(*self._progress)
            await asyncio.wait([work], timeout=0.1)
        return (await asyncio.shield(work))[1]

    def _begin(self, need: Need) -> asyncio.Task[tuple[str, str | None]]:
        """It goes on when its clients leave. After a failure, the next call tries again."""
        if not (work := self._work.get(need)) or (work.done() and work.exception()):
            work = self._work[need] = self._tasks.spawn(self._run(need))
        return work

    async def _run(self, need: Need) -> tuple[str, str | None]:
        await requirements.check_host()
        # Read anew, because a failure's hint sends people to config.toml.
        settings = self._settings()
        await self.borrow(need)
        if self.is_pending(need):
            async with self._turn:
                self._report("Starting", None)
                async with workshop(self._assets, settings.debian.mirror, self._report) as shop:
                    await self._make(need, shop, settings)
            await self.lend(need)
        image = self._assets.built(need.recipe) if need.recipe else None
        return await self._build_of(need.engine, settings) if need.engine else "", image

    async def _make(self, need: Need, shop: Workshop, settings: Config) -> None:
        if need.engine:
            await engine_builds.fetch(shop, need.engine.name)
        if need.viewer:
            await fetch_viewer(shop)
        if need.terminal:
            await fetch_terminal(shop)
        if need.packs:
            await fetch_packer(shop)
        if need.recipe and not self._assets.built(need.recipe):
            await fetch_packer(shop)
            await engine_builds.fetch(shop, self._builder.name)
            build = await self._build_of(self._builder, settings)
            builder = functools.partial(run_build, self._builder, build)
            self._assets.mark_built(need.recipe, await build_image(shop, need.recipe, builder))

    async def _build_of(self, engine: Engine, settings: Config) -> str:
        build = await engine_builds.chosen(self._assets, engine.name, settings)
        if build != self._assets.fetched(engine.name):
            await engine.version(build)
        return build

    def _report(self, step: str, done: float | None) -> None:
        self._progress = step, done

    async def close(self) -> None:
        await self._tasks.drain(0)
