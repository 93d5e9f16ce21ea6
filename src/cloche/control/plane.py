"""Every decision that front doors ask for. It keeps the store and the host in agreement."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Mapping

from cloche.control import schema
from cloche.control.access import Access, Caller, named_row
from cloche.control.networks import Networks, Terms
from cloche.control.options import SandboxOptions
from cloche.control.registry import Kind, Registry, Request
from cloche.control.store import Row, Store
from cloche.control.throwaways import GRACE_AFTER_RESTART, Throwaways
from cloche.control.vault import Vault
from cloche.engines.interface import Size
from cloche.errors import (
    SandboxNotFoundError,
    SnapshotNotFoundError,
    SnapshotUnusableError,
)
from cloche.host.guest import ended_error
from cloche.host.host import Host
from cloche.host.planner import Order
from cloche.host.sandbox import Sandbox, SandboxRecord
from cloche.host.setup import Progress
from cloche.images.recipes import DEFAULT

_SANDBOXES = Kind(schema.sandboxes, "sandbox", "sb", SandboxNotFoundError, "running", durable=False)
_SNAPSHOTS = Kind(schema.snapshots, "snapshot", "sn", SnapshotNotFoundError, "ready", durable=True)
_MAKEUP = ("engine", "image", "cpus", "memory_mib", "disk_mib", "init", "nested")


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
        await self.host.setup.close()
        await self.sandboxes.tasks.drain(10)
        await self.snapshots.tasks.drain(10)
        await self.host.close()
        await self.vault.close()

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

    async def _on_ended(self, sandbox_id: str, reason: str, detail: str | None) -> None:
        await self.sandboxes.once_made(sandbox_id)
        await self.sandboxes.move([sandbox_id], "failed", end_reason=reason, end_detail=detail)

    async def _free_sandbox(self, sandbox_id: str) -> None:
        await self.host.delete(sandbox_id)
        self._throwaways.stop_clock(sandbox_id)
        self.networks.forget(sandbox_id)

    async def create(
        self, caller: Caller, options: SandboxOptions, key: str | None, wait_for_setup: bool
    ) -> Row:
        order, saved = await self._order(caller, options)
        terms = await self.networks.terms_for(caller, options, saved)
        makeup = await self.host.planner.makeup(order, wait_for_setup)
        values = options.model_dump(include={"name", "tags", "throwaway"}) | vars(order.size)
        values |= makeup.model_dump(include={"engine", "isolation", "init", "nested"})
        values |= terms.columns() | {"image": order.image or DEFAULT.name}

        async def make(ids: list[str]) -> None:
            self.networks.enrol(ids[0], caller.team_id, options.name, terms)
            await self.host.create(ids[0], order, makeup)
            if options.throwaway:
                self._throwaways.start_clock(ids[0])

        request = Request(caller, key, options.model_dump())
        rows = await self.sandboxes.create(request, values | {"snapshot_id": order.snapshot}, make)
        return rows[0]

    async def set_up(self, caller: Caller, options: SandboxOptions) -> AsyncGenerator[Progress]:
        """All that a create with these options would have to wait for."""
        order, _ = await self._order(caller, options)
        if not order.memory:
            async with contextlib.aclosing(
                self.host.setup.follow(self.host.planner.need(order))
            ) as steps:
                async for step in steps:
                    yield step

    async def _order(self, caller: Caller, options: SandboxOptions) -> tuple[Order, Row | None]:
        """With the row of the snapshot that it starts from."""
        options.refuse_what_cannot_be_honoured()
        wishes = options.model_dump(include={"env", "engine", "image", "init", "nested"})
        wishes["may_emulate"] = self.may_emulate or caller.may_emulate
        if options.snapshot is None:
            return Order(self.host.capacity.size(options.asked_size()), **wishes), None
        row = await self.snapshots.find_made(caller, options.snapshot)
        if options.memory and not row.memory:
            raise SnapshotUnusableError(f"snapshot {options.snapshot!r} holds files alone")
        memory = row.memory if options.memory is None else options.memory
        had = Size(row.cpus, row.memory_mib, row.disk_mib)
        asked = (vars(had) if memory else {}) | options.asked_size()
        wishes |= {"image": row.image, "snapshot": row.id, "memory": memory}
        return Order(self.host.capacity.size(asked, had), **wishes), row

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
            values = {name: getattr(parent, name) for name in (*_MAKEUP, "isolation", "tags")}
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

            values = {column: getattr(source, column) for column in _MAKEUP}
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
