"""What a template id stands for. To E2B a snapshot is a template too."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from fastapi import Request

from cloche.api.e2b import snapshots
from cloche.api.native.context import caller, plane
from cloche.errors import SnapshotNotFoundError, TemplateNotFoundError

_BUILT_IN = {"base": "default"}


@dataclass(frozen=True)
class Origin:
    """`options` are Cloche's."""

    template_id: str
    alias: str | None
    options: dict[str, object]


async def find(request: Request, template: str) -> Origin:
    """Any image, template or snapshot that the team has will do. Nothing is pulled."""
    control, who, name = plane(request), caller(request), template.removesuffix(":default")
    if name in _BUILT_IN:
        return Origin(name, name, {"image": _BUILT_IN[name]})
    with contextlib.suppress(SnapshotNotFoundError):
        row, alias = await snapshots.find(request, template)
        return Origin(row.id, alias, {"snapshot": row.id})
    if await control.origins.is_known(who, name):
        return Origin(name, name, {"image": name})
    raise TemplateNotFoundError(f"template {template!r} not found")
