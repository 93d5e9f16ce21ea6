"""What is stored of E2B's templates. A template's id is its name, and each build that is ready is
a version of Cloche's template of that name.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel

from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.plane import ControlPlane
from cloche.errors import TemplateNotFoundError

_BUILD, _TAGS = "e2b.build.1", "e2b.tags.1"
_KEPT_UNFINISHED = 50


class Build(BaseModel):
    id: str
    name: str
    status: Literal["waiting", "building", "ready", "error"] = "waiting"
    created: float
    finished: float | None = None
    cpus: int
    memory_mib: int
    disk_mib: int
    tags: list[str]
    """Those that it takes when it is ready."""
    version: str | None = None
    """The id of Cloche's template."""
    failure: str | None = None
    failed_step: str | None = None
    exports: str = ""
    start: str | None = None
    ready: str | None = None
    """These three are for the templates that are built on it."""


class Tag(BaseModel):
    build: str
    created: float


class Catalog:
    """One team's."""

    def __init__(self, plane: ControlPlane, caller: Caller) -> None:
        self._annexes, self._caller = plane.annexes, caller

    async def builds(self, name: str | None = None) -> list[Build]:
        """The newest first."""
        wanted = [schema.annexes.c.key.startswith(f"{name}/", autoescape=True)] if name else []
        if name is not None and not (name and name.isprintable()):
            return []
        rows = await self._annexes.where(self._caller, _BUILD, *wanted)
        found = [Build.model_validate(row.document) for row in rows]
        return sorted(found, key=lambda each: -each.created)

    async def build(self, name: str, build_id: str) -> Build:
        if found := await self._annexes.get(self._caller, _BUILD, f"{name}/{build_id}"):
            return Build.model_validate(found)
        raise TemplateNotFoundError(f"template {name[:80]!r} has no build {build_id[:80]!r}")

    async def keep(self, build: Build) -> None:
        """One that is ready goes with its version."""
        key, document = f"{build.name}/{build.id}", build.model_dump()
        await self._annexes.put(self._caller, _BUILD, key, document, template_id=build.version)
        unfinished = [each for each in await self.builds(build.name) if not each.version]
        await self._remove(it for it in unfinished[_KEPT_UNFINISHED:] if it.status != "building")

    async def _remove(self, builds: Iterable[Build]) -> None:
        for each in builds:
            await self._annexes.remove(self._caller, _BUILD, f"{each.name}/{each.id}")

    async def forget(self, name: str) -> None:
        await self._remove(await self.builds(name))
        await self._annexes.remove(self._caller, _TAGS, name)

    async def tags(self, builds: list[Build]) -> dict[str, Tag]:
        """Precondition: these are all the builds of one template, and there are some."""
        there = {each.id for each in builds}
        found = await self._annexes.get(self._caller, _TAGS, builds[0].name) or {}
        return {tag: Tag(**each) for tag, each in found.items() if each["build"] in there}

    async def retag(self, name: str, tags: Iterable[str], build_id: str | None) -> None:
        """With no build, they are taken away."""
        new = dict.fromkeys(tags, build_id and {"build": build_id, "created": time.time()})

        def change(old: dict[str, Any] | None) -> dict[str, Any]:
            return {tag: each for tag, each in ((old or {}) | new).items() if each}

        await self._annexes.change(self._caller, _TAGS, name, change)

    async def tagged(self, name: str, tag: str) -> Build | None:
        """None if there is no such template. A build's id serves as a tag."""
        if not (builds := await self.builds(name)):
            return None
        wanted = found.build if (found := (await self.tags(builds)).get(tag)) else tag
        for each in builds:
            if each.id == wanted and each.version:
                return each
        raise TemplateNotFoundError(f"template {name!r} has no build with the tag {tag[:80]!r}")
