"""What a template id stands for. To E2B a snapshot is a template too."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from fastapi import Request

from cloche.api.e2b import builds, snapshots
from cloche.api.e2b.catalog import Build, Catalog
from cloche.api.native.context import caller, plane
from cloche.errors import SnapshotNotFoundError, TemplateNotFoundError, UnsupportedError

_BUILT_IN = {
    "base": {"image": "default"},
    "code-interpreter-v1": {"template": "e2b-interpreter"},
    "desktop": {"image": "e2b-desktop"},
}


@dataclass(frozen=True)
class Origin:
    """`options` are Cloche's. `cold` are those for its files alone, if they will do as well."""

    template_id: str
    alias: str | None
    options: dict[str, str]
    cold: dict[str, str] | None = None
    build: Build | None = None


async def find(request: Request, template: str) -> Origin:
    """Any image, template or snapshot that the team has will do. Nothing is pulled."""
    control, who, name = plane(request), caller(request), template.removesuffix(":default")
    if build := await Catalog(control, who).tagged(*snapshots.name_and_tag(request, template)):
        cold = None if build.start else {"image": builds.image_of(build)}
        return Origin(build.name, build.name, {"template": str(build.version)}, cold, build)
    if own := _BUILT_IN.get(name):
        return Origin(name, name, own, {"image": next(iter(own.values()))})
    with contextlib.suppress(SnapshotNotFoundError):
        row, alias = await snapshots.find(request, template)
        return Origin(row.id, alias, {"snapshot": row.id})
    if await control.origins.is_known(who, name):
        return Origin(name, name, {"image": name})
    raise TemplateNotFoundError(f"template {template!r} not found")


async def image_of(request: Request, template: str) -> tuple[str, Build | None]:
    """For a build on it."""
    if (origin := await find(request, template)).build:
        return builds.image_of(origin.build), origin.build
    if image := (origin.cold or origin.options).get("image"):
        return image, None
    raise UnsupportedError(f"{template!r} is a snapshot, and no template can be built on one")
