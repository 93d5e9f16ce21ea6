"""Finds what a new sandbox starts from: an image, a snapshot or a template."""

from __future__ import annotations

from dataclasses import dataclass, replace

from cloche.control.access import Caller
from cloche.control.built_ins import BuiltIns, template_named
from cloche.control.images import layer_named, recipe_named
from cloche.control.imaging import Imaging
from cloche.control.options import SandboxOptions
from cloche.control.registry import Registry
from cloche.control.store import Row
from cloche.control.templates import Templates
from cloche.engines.interface import Size
from cloche.errors import PullPendingError, SnapshotUnusableError
from cloche.host.imaging.news import News
from cloche.host.planner import Order


@dataclass(frozen=True)
class Origin:
    """`saved` is the row of its snapshot or its template."""

    order: Order
    saved: Row | None = None
    is_template: bool = False
    region: str | None = None

    def columns(self) -> dict[str, object]:
        if self.saved and self.is_template:
            return {"template": self.saved.name, "region": self.region}
        return {"snapshot_id": self.order.snapshot, "region": self.region}


class Origins:
    def __init__(
        self, imaging: Imaging, snapshots: Registry, templates: Templates, built_ins: BuiltIns
    ) -> None:
        self._capacity, self._imaging, self._built_ins = imaging.host.capacity, imaging, built_ins
        self._snapshots, self._templates = snapshots, templates

    async def find(self, caller: Caller, options: SandboxOptions, news: News | None) -> Origin:
        """Without `news`, an image that has yet to be pulled is refused."""
        options.refuse_what_cannot_be_honoured()
        wishes = options.model_dump(include={"env", "engine", "init", "nested"})
        order = Order(Size(), may_emulate=caller.may_emulate, **wishes)
        if options.snapshot is not None:
            caller.require("snapshots:read")
            row = await self._snapshots.find_made(caller, options.snapshot)
            if options.memory and not row.memory:
                raise SnapshotUnusableError(f"snapshot {options.snapshot!r} holds files alone")
            return Origin(self._as_saved(order, options, row, row.memory), row)
        if options.template is not None:
            return self._of(
                await self._template(caller, options.template, options, news), order, options
            )
        order = replace(order, size=self._capacity.size(options.asked_size()))
        if recipe := recipe_named(name := options.image or "default"):
            return Origin(replace(order, image=recipe.name))
        if not (image := await self._imaging.at_hand(caller, name)):
            for template in await self._templates.versions(caller, name):
                return self._of(template, order, options)
            if layer := layer_named(name):
                image = await self._built_ins.image(caller, layer, news)
            elif template_named(name):
                return self._of(await self._template(caller, name, options, news), order, options)
            elif news is None:
                raise PullPendingError(f"this server has yet to pull {name!r}")
            else:
                image = await self._imaging.pull(caller, name, options.logins, news, anew=False)
        return Origin(replace(order, image=name, root=image.image_digest))

    async def is_known(self, caller: Caller, name: str) -> bool:
        """Whether `image=name` needs no registry."""
        is_built_in = recipe_named(name) or layer_named(name) or template_named(name)
        return bool(
            is_built_in
            or await self._templates.versions(caller, name)
            or await self._imaging.at_hand(caller, name)
        )

    async def _template(
        self, caller: Caller, name: str, options: SandboxOptions, news: News | None
    ) -> Row:
        if (kind := template_named(name)) and not await self._templates.versions(caller, name):
            return await self._built_ins.template(caller, kind, options.engine, news)
        return await self._templates.find(caller, name)

    def _of(self, template: Row, order: Order, options: SandboxOptions) -> Origin:
        return Origin(self._as_saved(order, options, template, True), template, is_template=True)

    def _as_saved(self, order: Order, options: SandboxOptions, row: Row, has_memory: bool) -> Order:
        memory = has_memory if options.memory is None else options.memory
        had = Size(row.cpus, row.memory_mib, row.disk_mib)
        size = self._capacity.size((vars(had) if memory else {}) | options.asked_size(), had)
        saved = {"image": row.image, "root": row.image_digest, "snapshot": row.id}
        return replace(order, size=size, memory=memory, keeps_copies=options.keeps_copies, **saved)
