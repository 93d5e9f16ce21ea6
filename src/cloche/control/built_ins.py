"""The built-in images that are layers on the default one, and the built-in templates.

They need package sources, so each is made for a team when it first asks, as its own would be. A
team's own image or template of the same name comes first.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from cloche.control.access import Caller
from cloche.control.image_options import BuildOptions
from cloche.control.imaging import Imaging
from cloche.control.options import SandboxOptions
from cloche.control.registry import Request
from cloche.control.store import Row
from cloche.control.templates import Templates
from cloche.errors import SetupError, SetupPendingError
from cloche.host import agent_code
from cloche.host.contexts import Code, Contexts
from cloche.host.desktop.service import Desktop
from cloche.host.executions import End
from cloche.host.imaging.news import News
from cloche.host.process import Service
from cloche.host.sandbox import Sandbox
from cloche.host.setup import VIEWER, Need
from cloche.images.recipes import LAYERS, Layer
from cloche.system.tasks import Tasks

_MARK = "built-in"


def context_as_e2b_has_it(name: str, language: str, cwd: str = "/home/user") -> Service:
    env = {"E2B_SANDBOX": "true"}
    return Service(kind="code", name=name, variant=language, cwd=cwd, env=env, user="root")


async def _run_warm_up(sandbox: Sandbox, layer: Layer, context: Service | None = None) -> None:
    contexts, code = Contexts(sandbox), Code("warmup", layer.warm_up, is_counted=False)
    async for events in contexts.execute(context or contexts.named(None, "python"), code):
        if isinstance(end := events[-1], End) and end.error:
            raise SetupError(f"the template did not start: {end.error.value[:1000]!r}")


async def _bring_up_the_screen(sandbox: Sandbox, layer: Layer) -> None:
    await Desktop(sandbox).call("session.warm_up")


@dataclass(frozen=True)
class BuiltInTemplate:
    name: str
    layer: Layer
    warm_up: Callable[[Sandbox, Layer], Awaitable[None]]
    env: dict[str, str] = field(default_factory=dict)
    needs: tuple[Need, ...] = ()


_TEMPLATES = (
    BuiltInTemplate("datascience", LAYERS["datascience"], _run_warm_up),
    BuiltInTemplate(
        "e2b-interpreter",
        LAYERS["e2b-interpreter"],
        partial(_run_warm_up, context=context_as_e2b_has_it("python", "python")),
    ),
    BuiltInTemplate("desktop", LAYERS["desktop"], _bring_up_the_screen, needs=(VIEWER,)),
    BuiltInTemplate(
        "browser", LAYERS["desktop"], _bring_up_the_screen, {"CLOCHE_DESKTOP": "browser"}, (VIEWER,)
    ),
)


def template_named(text: str) -> BuiltInTemplate | None:
    name = text.strip().lower().removesuffix(":latest")
    return next((each for each in _TEMPLATES if each.name == name), None)


class _Work(News):
    """It goes on when its clients leave, and any number of them can follow it."""

    def __init__(self, tasks: Tasks, job: Callable[[News], Coroutine[Any, Any, Row]]) -> None:
        self._progress: tuple[str, float | None] = ("Starting", None)
        self.task = tasks.spawn(job(self))

    def progress(self, step: str, done: float | None) -> None:
        self._progress = step, done

    async def follow(self, news: News) -> Row:
        while not self.task.done():
            news.progress(*self._progress)
            await asyncio.wait([self.task], timeout=0.1)
        if self.task.cancelled():
            raise SetupError("the server stopped in the middle of the set-up", "Try again.")
        return self.task.result()


class BuiltIns:
    """Without `news`, what has yet to be made is refused."""

    def __init__(self, imaging: Imaging, templates: Templates, tasks: Tasks) -> None:
        self._imaging, self._templates, self._tasks = imaging, templates, tasks
        self._work: dict[tuple[str, str], _Work] = {}

    async def _made(
        self,
        caller: Caller,
        what: str,
        news: News | None,
        job: Callable[[News], Coroutine[Any, Any, Row]],
    ) -> Row:
        if news is None:
            raise SetupPendingError(f"this server has yet to make {what}")
        if not (work := self._work.get((caller.team_id, what))) or work.task.done():
            work = self._work[caller.team_id, what] = _Work(self._tasks, job)
        return await work.follow(news)

    async def image(self, caller: Caller, layer: Layer, news: News | None) -> Row:
        name = f"{_MARK}/{layer.name}:{layer.digest}"
        row = await self._imaging.at_hand(caller, name)
        if row and await self._imaging.depot.has_image(row.image_digest):
            return row

        async def build(news: News) -> Row:
            news.progress(f"Building the image {layer.name}", None)
            options = BuildOptions(name=name, dockerfile=layer.dockerfile, engine="gvisor")
            return await self._imaging.build(caller, options, news)

        return await self._made(caller, f"the image {layer.name!r}", news, build)

    async def template(
        self, caller: Caller, kind: BuiltInTemplate, engine: str | None, news: News | None
    ) -> Row:
        """Each kind of machine has its own."""
        chosen, layer = self._imaging.host.roster.choose(engine, caller.may_emulate), kind.layer
        family, stamp = f"{kind.name}.{chosen.isolation}", [_MARK, layer.digest]
        stamp.append(agent_code.digest()[:16])
        older = await self._templates.versions(caller, family)
        if current := next((row for row in older if row.start == stamp), None):
            return current

        async def warm_up(sandbox: Sandbox) -> list[str]:
            await kind.warm_up(sandbox, layer)
            return stamp

        async def make(news: News) -> Row:
            image = (await self.image(caller, layer, news)).name
            for need in kind.needs:
                await self._imaging.host.setup.provide(need, news.progress)
            news.progress(f"Starting the template {kind.name}", None)
            options = SandboxOptions(image=image, engine=chosen.name, env=kind.env)
            made = await self._templates.prepared(
                Request(caller, None, stamp), family, options, warm_up
            )
            for row in older:
                if isinstance(row.start, list) and row.start[:1] == [_MARK]:
                    await self._templates.registry.delete(row.id)
            return made

        return await self._made(caller, f"the template {family!r}", news, make)
