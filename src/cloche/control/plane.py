"""Every decision that front doors ask for. It keeps the store and the host in agreement."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from cloche.control import schema
from cloche.control.access import Access, Caller, named_row
from cloche.control.images import Images
from cloche.control.imaging import Imaging
from cloche.control.networks import Networks, Terms
from cloche.control.options import SandboxOptions
from cloche.control.origins import Origin, Origins
from cloche.control.registry import Kind, Registry, Request
from cloche.control.store import Row, Store
from cloche.control.templates import Templates
from cloche.control.throwaways import GRACE_AFTER_RESTART, Throwaways
from cloche.control.vault import Vault
from cloche.errors import (
    SandboxNotFoundError,
    ServerUnavailableError,
    SetupPendingError,
    SnapshotNotFoundError,
)
from cloche.host.entrypoints import IN_THE_BACKGROUND, through_entrypoint
from cloche.host.guest import ended_error
from cloche.host.host import Host
from cloche.host.imaging.news import News
from cloche.host.readiness import START
from cloche.host.sandbox import Sandbox, SandboxRecord
from cloche.system.tasks import Tasks

T = TypeVar("T")
_SANDBOXES = Kind(schema.sandboxes, "sandbox", "sb", SandboxNotFoundError, "running", durable=False)
_SNAPSHOTS = Kind(schema.snapshots, "snapshot", "sn", SnapshotNotFoundError, "ready", durable=True)


class ControlPlane:
    def __init__(self, store: Store, host: Host, vault: Vault, team_id: str, host_id: str) -> None:
        self.host, self.vault = host, vault
        self.may_emulate = False
        """Whether the operator allows emulation to every caller."""
        self.access = Access(store, team_id)
        self.sandboxes = Registry(store, _SANDBOXES, host_id, self._free_sandbox)
        self.snapshots = Registry(store, _SNAPSHOTS, host_id, host.snapshots.delete)
        self._throwaways = Throwaways(
            lambda key: self.sandboxes.tasks.spawn(self.sandboxes.delete(key))
        )
        self.networks = Networks(host, self.sandboxes, vault)
        self._long_work = Tasks()
        self.images = Images(store, host)
        self.imaging = Imaging(host, self.images, self.networks, self._borrow)
        self.templates = Templates(store, host, host_id, self._borrow)
        self._origins = Origins(host.capacity, self.imaging, self.snapshots, self.templates)
        host.on_ended, host.grant_for = self._on_ended, self.networks.grant_for

    @classmethod
    async def open(cls, store: Store, host: Host, vault: Vault) -> ControlPlane:
        team_id = await named_row(store, schema.teams, "tm", "default")
        plane = cls(
            store, host, vault, team_id, await named_row(store, schema.hosts, "ho", "local")
        )
        await vault.open()
        await plane._recover(await host.open())
        return plane

    async def close(self) -> None:
        self._throwaways.close()
        await self._long_work.drain(0)
        await self.host.setup.close()
        await self.sandboxes.tasks.drain(10)
        await self.snapshots.tasks.drain(10)
        await self.templates.registry.tasks.drain(10)
        await self.host.close()
        await self.vault.close()

    async def until_closed(self, work: Coroutine[Any, Any, T]) -> T:
        """For work that must clear up after itself while there is still a store."""
        task = self._long_work.own(work)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if task.cancelled():
            raise ServerUnavailableError("the server is stopping", "Try again.")
        return task.result()

    async def _recover(self, found: Mapping[str, SandboxRecord]) -> None:
        """Whatever was half made or half deleted was never acknowledged, and goes."""
        rows = await self.sandboxes.on_this_host()
        for orphan in found.keys() - {row.id for row in rows}:
            await self.host.delete(orphan)
        for row in rows:
            if row.state in ("creating", "deleting"):
                await self.sandboxes.delete(row.id)
                continue
            record = found.get(row.id)
            self.networks.enrol(row.id, row.team_id, row.name, Terms.of(row))
            self.host.regrant(row.id)
            if row.state == "running" and (reason := record.end_reason if record else "lost"):
                await self._on_ended(row.id, reason, record.end_detail if record else None)
            if row.throwaway:
                self._throwaways.start_clock(row.id, GRACE_AFTER_RESTART)
        for row in await self.snapshots.on_this_host():
            if row.state != "ready":
                await self.snapshots.delete(row.id)
        await self.templates.recover()

    async def _on_ended(self, sandbox_id: str, reason: str, detail: str | None) -> None:
        await self.sandboxes.once_made(sandbox_id)
        await self.sandboxes.move([sandbox_id], "failed", end_reason=reason, end_detail=detail)

    async def _free_sandbox(self, sandbox_id: str) -> None:
        await self.host.delete(sandbox_id)
        self._throwaways.stop_clock(sandbox_id)
        self.networks.forget(sandbox_id)

    async def _origin(self, caller: Caller, options: SandboxOptions, news: News | None) -> Origin:
        allowed = replace(caller, may_emulate=self.may_emulate or caller.may_emulate)
        return await self._origins.find(allowed, options, news)

    async def create(
        self, caller: Caller, options: SandboxOptions, key: str | None, wait_for_setup: bool
    ) -> Row:
        origin = await self._origin(caller, options, News() if wait_for_setup else None)
        return await self._create(caller, options, origin, key, wait_for_setup)

    async def _create(
        self, caller: Caller, options: SandboxOptions, origin: Origin, key: str | None, waits: bool
    ) -> Row:
        with self.host.shelf.holding((order := origin.order).root or ""):
            terms = await self.networks.terms_for(caller, options, origin.saved)
            makeup = await self.host.planner.makeup(order, waits)
            start = None
            if options.entrypoint:
                settings = self.host.shelf.record(makeup.image).settings
                start = through_entrypoint(settings, IN_THE_BACKGROUND)
            values = options.model_dump(include={"name", "tags", "throwaway"}) | vars(order.size)
            values |= makeup.model_dump(include={"engine", "isolation", "init", "nested"})
            values |= {"image": order.image, "image_digest": makeup.image}

            async def make(ids: list[str]) -> None:
                self.networks.enrol(ids[0], caller.team_id, options.name, terms)
                await self.host.create(ids[0], order, makeup)
                if start:
                    await self.host.sandbox(ids[0]).commands.start(START, start)
                if options.throwaway:
                    self._throwaways.start_clock(ids[0])

            request = Request(caller, key, options.model_dump(exclude={"logins"}))
            values |= terms.columns() | origin.columns()
            return (await self.sandboxes.create(request, values, make))[0]

    async def set_up(self, caller: Caller, options: SandboxOptions, news: News | None) -> None:
        """All that a create with these options would wait for. Without `news` it only asks."""
        if not (order := (await self._origin(caller, options, news)).order).memory:
            need = self.host.planner.need(order)
            if news:
                await self.host.setup.provide(need, news.progress)
            elif self.host.setup.is_pending(need):
                raise SetupPendingError(
                    "this server has yet to fetch the engine or build the image"
                )

    @contextlib.asynccontextmanager
    async def _borrow(
        self, caller: Caller, options: SandboxOptions, root: str | None
    ) -> AsyncIterator[tuple[Row, Sandbox]]:
        """As a throwaway, so that it goes even if the server dies meanwhile."""
        origin = await self._origin(caller, options, News())
        order = replace(origin.order, will_recur=False)
        order = replace(order, root=root, image=f"sha256:{root}") if root else order
        throwaway = options.model_copy(update={"throwaway": True})
        row = await self._create(caller, throwaway, replace(origin, order=order), None, True)
        try:
            async with self.use(caller, row.id) as found:
                yield found
        finally:
            await self.sandboxes.delete(row.id)

    @contextlib.asynccontextmanager
    async def use(self, caller: Caller, reference: str) -> AsyncIterator[tuple[Row, Sandbox]]:
        row = await self.sandboxes.find_made(caller, reference)
        if row.state == "failed" and not self.host.has(row.id):
            raise ended_error(row.end_reason, row.end_detail)
        with self._throwaways.in_use(row.id) if row.throwaway else contextlib.nullcontext():
            yield row, self.host.sandbox(row.id)

    async def fork(self, caller: Caller, reference: str, count: int, key: str | None) -> list[Row]:
        """Children take their parent's tags and network, have no names, and are no throwaways."""
        async with self.use(caller, reference) as (parent, _):
            values = schema.makeup_of(parent) | {"isolation": parent.isolation, "tags": parent.tags}
            terms = self.networks.terms_of(parent.id)
            values |= terms.columns() | {"parent_id": parent.id, "throwaway": False}

            async def make(ids: list[str]) -> None:
                for each in ids:
                    self.networks.enrol(each, caller.team_id, None, terms)
                await self.host.fork(parent.id, ids)

            request = Request(caller, key, ["fork", parent.id, count])
            return await self.sandboxes.create(request, values, make, count)

    async def snapshot(
        self, caller: Caller, reference: str, name: str | None, memory: bool, key: str | None
    ) -> Row:
        async with self.use(caller, reference) as (source, _):

            async def make(ids: list[str]) -> dict[str, object]:
                return {
                    "size_bytes": (await self.host.snapshot(source.id, ids[0], memory)).size_bytes
                }

            values = schema.makeup_of(source)
            values |= self.networks.terms_of(source.id).columns()
            values |= {"name": name, "memory": memory, "sandbox_id": source.id, "size_bytes": 0}
            request = Request(caller, key, [source.id, name, memory])
            return (await self.snapshots.create(request, values, make))[0]

    async def list_sandboxes(
        self, caller: Caller, tags: Mapping[str, str], after: str | None, limit: int
    ) -> tuple[list[Row], str | None]:
        matches = (schema.sandboxes.c.tags[key].as_string() == value for key, value in tags.items())
        return await self.sandboxes.page(caller, after, limit, *matches)

    async def delete_sandbox(self, caller: Caller, reference: str) -> None:
        await _delete(self.sandboxes, caller, reference)

    async def delete_snapshot(self, caller: Caller, reference: str) -> None:
        await _delete(self.snapshots, caller, reference)


async def _delete(registry: Registry, caller: Caller, reference: str) -> None:
    row = await registry.find(caller, reference)
    if row.state == "creating":
        row = await registry.find_made(caller, row.id)
    await registry.delete(row.id)
