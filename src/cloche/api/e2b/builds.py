"""Runs templates' builds, which go on when their clients leave."""

from __future__ import annotations

import contextlib
import logging
import re
import time
from dataclasses import dataclass
from typing import Any

from cloche.api.e2b.build_files import BuildFiles
from cloche.api.e2b.catalog import Build, Catalog
from cloche.api.e2b.context import moment
from cloche.api.e2b.refusals import words_of
from cloche.api.e2b.steps import Recipe, Step
from cloche.control.access import Caller
from cloche.control.image_options import BuildOptions, TemplateOptions
from cloche.control.plane import ControlPlane
from cloche.errors import ClocheError, QuotaError, WrongStateError
from cloche.host.imaging.news import News
from cloche.host.imaging.registry import Login
from cloche.network.policy.document import PACKAGES, PUBLIC
from cloche.system.tasks import Tasks

MOST_AT_ONCE, _MOST_LOGGED, _KEPT_LOGS, _READY_WITHIN = 20, 2 << 20, 32, 600
_WAIT_FOR_PORT = re.compile(
    r"""\[ -n "\$\(ss -Htuln sport = :(\d+)\)" \]|ss -tuln \| grep :(\d+)"""
)
log = logging.getLogger(__name__)


def image_of(build: Build) -> str:
    return f"e2b/builds:{build.id}"


@dataclass(frozen=True)
class Order:
    image: str
    logins: dict[str, Login]
    recipe: Recipe
    steps: list[Step]
    uploads: list[str]
    no_cache: bool


class Log(News):
    """`step` is E2B's name for the one that has been reached."""

    def __init__(self, team_id: str, order: Order) -> None:
        self.team_id, self.is_open, self.step = team_id, True, "base"
        self.entries: list[dict[str, str]] = []
        self._order, self._lines = order, order.recipe.lines(order.image)
        self._room = _MOST_LOGGED

    def say(self, message: str, level: str = "info") -> None:
        had_room, self._room = self._room > 0, self._room - len(message) - 100
        if had_room or level == "error":
            message += "\n[The rest of the log is left out.]" * (had_room and self._room <= 0)
            entry = {"timestamp": moment(time.time()), "level": level, "step": self.step}
            self.entries.append(entry | {"message": message})

    def _title(self) -> str:
        steps = self._order.steps
        return str(steps[int(self.step) - 1]) if self.step.isdecimal() else self._order.image

    async def tell(self, kind: str, **fields: object) -> None:
        if kind == "log":
            for text in str(fields["text"]).splitlines():
                self.say(text)
        elif kind == "step" and not str(fields["text"]).startswith(("USER", "ARG")):
            step = self._lines[int(str(fields["line"])) - 1][0]
            if step and (step != self.step or not self.entries):
                self.step = step
                self.say(f"{'CACHED ' * bool(fields['cached'])}[{step}] {self._title()}")

    def cause_of(self, error: ClocheError) -> str:
        """In terms of the template's step, and not of the Dockerfile's line."""
        if not (found := re.match(r"Dockerfile line (\d+): ", error.message)):
            return words_of(error)
        step, line = self._lines[int(found[1]) - 1]
        self.step, rest = step or self.step, words_of(error)[found.end() :]
        return f"{self._title()}: {rest.removeprefix(' '.join(line.split())[:200] + ': ')}"


class Builds:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane, self._tasks, self.files = plane, Tasks(), BuildFiles(plane)
        self.logs: dict[str, Log] = {}

    def as_it_stands(self, build: Build) -> Build:
        if build.status == "building" and build.id not in self.logs:
            failure = "the server stopped in the middle of the build"
            return build.model_copy(update={"status": "error", "failure": failure})
        return build

    async def start(self, caller: Caller, build: Build, order: Order) -> None:
        if build.status != "waiting" or build.id in self.logs:
            raise WrongStateError(f"the build {build.id} has been started already")
        if (
            sum(it.is_open and it.team_id == caller.team_id for it in self.logs.values())
            >= MOST_AT_ONCE
        ):
            raise QuotaError(f"the team has {MOST_AT_ONCE} builds running", "Wait for one to end.")
        for key in [key for key, it in self.logs.items() if not it.is_open][:-_KEPT_LOGS]:
            del self.logs[key]
        self.logs[build.id] = news = Log(caller.team_id, order)
        build.status = "building"
        self._tasks.spawn(self._plane.until_closed(self._work(caller, build, order, news)))

    async def _work(self, caller: Caller, build: Build, order: Order, news: Log) -> None:
        catalog = Catalog(self._plane, caller)
        try:
            await catalog.keep(build)
            build.version = await self._make(caller, build, order, news)
            await catalog.keep(build)
            await catalog.retag(build.name, build.tags, build.id)
            news.say("The template is ready")
            build.status = "ready"
        except Exception as error:
            if not isinstance(error, ClocheError):
                log.exception("the build %s failed", build.id)
                error = ClocheError("the server failed", f"Look for {build.id} in server.log.")
            build.status, build.failure, build.failed_step = (
                "error",
                news.cause_of(error),
                news.step,
            )
            news.say(build.failure, "error")
        finally:
            news.is_open = False
        build.finished = time.time()
        await catalog.keep(build)

    async def _make(self, caller: Caller, build: Build, order: Order, news: Log) -> str:
        control, recipe = self._plane, order.recipe
        common = build.model_dump(include={"cpus", "memory_mib", "disk_mib"})
        common["network"] = {"allow": [PACKAGES, PUBLIC]}
        files = await self.files.joined(caller.team_id, order.uploads) if order.uploads else None
        text = "\n".join(line for _, line in recipe.lines(order.image))
        how: dict[str, Any] = {"upload": files, "dockerfile": text, "no_cache": order.no_cache}
        options = BuildOptions(name=image_of(build), logins=order.logins, **how, **common)
        await control.imaging.build(caller, options, news)
        news.step = "finalize"
        news.say("Starting the template")
        start, ready = (each and recipe.argv(each) for each in (build.start, build.ready))
        # Under gVisor, ss sees no sockets.
        if port := _WAIT_FOR_PORT.fullmatch(build.ready or ""):
            ready, common["ready_port"] = None, int(port[1] or port[2])
        common |= {"start": start or None, "ready": ready or None, "timeout": _READY_WITHIN}
        wanted = TemplateOptions(name=build.name, image=image_of(build), **common)
        try:
            return str((await control.templates.create(caller, wanted, None)).id)
        except ClocheError:
            with contextlib.suppress(ClocheError):
                await control.images.remove(caller, image_of(build))
            raise
