"""Templates: snapshots of a sandbox that was started and found ready, by name and version."""

from __future__ import annotations

import contextlib
import hashlib
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import cast

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.ids import is_id
from cloche.control.image_options import TemplateOptions
from cloche.control.imaging import Borrow
from cloche.control.networks import Terms
from cloche.control.options import Command, MachineOptions, SandboxOptions
from cloche.control.registry import Kind, Make, Registry, Request
from cloche.control.store import Row, Store
from cloche.control.surroundings import Surroundings
from cloche.engines.interface import Size
from cloche.errors import InvalidArgumentError, LimitError, NameTakenError, TemplateNotFoundError
from cloche.host.entrypoints import IN_THE_BACKGROUND, through_entrypoint
from cloche.host.host import Host
from cloche.host.readiness import Checks, Readiness
from cloche.host.sandbox import Sandbox
from cloche.host.snapshots import Wish
from cloche.network.policy.document import PACKAGES, Policy

_TABLE = schema.templates
_KIND = Kind(_TABLE, "template", "tp", TemplateNotFoundError, "ready", durable=True)


def _size_of(row: Row) -> Size:
    return Size(row.cpus, row.memory_mib, row.disk_mib)


def _hash(code: str) -> str:
    return hashlib.sha256(code.strip().encode(errors="replace")).hexdigest()


class Templates:
    check_pool: Callable[[Caller, list[Size]], None]

    def __init__(self, store: Store, host: Host, fleet: Surroundings, borrow: Borrow) -> None:
        self._store, self._host, self._borrow = store, host, borrow
        self._fleet, self._depot = fleet, fleet.depot
        self.registry = Registry(store, _KIND, fleet.host_id, self._free)

    async def recover(self) -> None:
        for row in await self.registry.sweep():
            await self.keep_pool(row)

    async def keep_pool(self, row: Row) -> None:
        """It is on the host that the row names."""
        size = row.pool_size if row.host_id == self._fleet.host_id else 0
        if size != self._host.pools.saved_sizes().get(row.id, 0):
            await self._host.pools.keep_saved(row.id, size)

    def pool_ready(self, row: Row) -> int:
        return self._host.pools.ready_from(row.id) or self._fleet.pool_ready(row)

    async def _free(self, key: str) -> None:
        await self._depot.drop(key)
        await self._host.pools.keep_saved(key, 0)
        await self._host.snapshots.delete(key)

    async def versions(self, caller: Caller, reference: str) -> list[Row]:
        """Those that NAME, NAME:VERSION or an id stands for, the latest first."""
        reference = reference.strip().removesuffix(":latest")
        column = "id" if is_id(reference) else "name" if ":" in reference else "family"
        ours = (_TABLE.c.team_id == caller.team_id, _TABLE.c.state == "ready")
        query = sa.select(_TABLE).where(*ours, _TABLE.c[column] == reference)
        if not reference.isascii():
            return []
        return await self._store.read(query.order_by(_TABLE.c.version.desc()))

    async def find(self, caller: Caller, reference: str) -> Row:
        for row in await self.versions(caller, reference):
            return row
        raise TemplateNotFoundError(f"there is no template {reference!r}")

    async def create(self, caller: Caller, options: TemplateOptions, key: str | None) -> Row:
        if options.ready_output and not (options.start or options.entrypoint):
            raise InvalidArgumentError("ready_output needs a start command to write it")

        async def prepare(sandbox: Sandbox) -> Command | None:
            start = replace(IN_THE_BACKGROUND, cmd=options.start or [], stdin=True)
            if options.entrypoint:
                settings = self._host.shelf.record(sandbox.record.makeup.image).settings
                start = through_entrypoint(settings, start)
            checks = Checks(
                options.ready, options.ready_port, options.ready_output, options.timeout
            )
            await Readiness(sandbox, checks).wait(start if start.cmd else None)
            return start.cmd or None

        wanted = SandboxOptions.like(options, MachineOptions, entrypoint=False)
        request = Request(caller, key, options.model_dump(exclude={"logins"}))
        return await self.prepared(request, options.name, wanted, prepare, options.pool_size)

    async def prepared(
        self,
        request: Request,
        family: str,
        options: SandboxOptions,
        prepare: Callable[[Sandbox], Awaitable[Command | None]],
        pool_size: int | None = None,
    ) -> Row:
        """The next version is a new sandbox after `prepare`, which says what it started."""
        if earlier := await self.registry.made_for(request):
            return earlier
        options = options.model_copy(update={"tags": {"cloche.template": family}})
        async with self._borrow(request.caller, options, None) as (source, sandbox):
            start = await prepare(sandbox)

            async def save(ids: list[str]) -> dict[str, object]:
                folder = self._host.snapshots.folder(ids[0])
                saved = await self._host.snapshot(source.id, folder, Wish(is_packed=False))
                await self._depot.keep_saved(ids[0], source.region)
                return {"size_bytes": saved.size_bytes}

            values = schema.makeup_of(source) | Terms.of(source).columns()
            values |= {"start": start, "size_bytes": 0}
            return await self._add(request, family, pool_size, values, save)

    async def _add(
        self,
        request: Request,
        family: str,
        pool_size: int | None,
        values: dict[str, object],
        make: Make,
    ) -> Row:
        """A new version takes over the last one's pool, unless it is given a size of its own."""
        if is_id(family):
            raise InvalidArgumentError(f"the name {family!r} has the form of an id")
        # Its pool would count against its own retry.
        if earlier := await self.registry.made_for(request):
            return earlier
        last = next(iter(await self.versions(request.caller, family)), None)
        usual = last.pool_size if last else min(self._host.pool_size, 1)
        size = usual if pool_size is None else pool_size
        try:
            machine = Size(*(cast(int, values[name]) for name in vars(Size())))
            await self._check_pool(
                request.caller, machine, size, last if pool_size is None else None
            )
        except LimitError:
            if pool_size is not None:
                raise
            size = 0
        version = last.version if last else 0
        while version := version + 1:
            own = {"name": f"{family}:{version}", "family": family, "version": version}
            with contextlib.suppress(NameTakenError):
                (row,) = await self.registry.create(
                    request, values | own | {"pool_size": size}, make
                )
                break
        if row.version == version:
            if last and last.pool_size and pool_size is None:
                await self._resize(last, 0)
            await self.keep_pool(row)
        return row

    async def resize(self, caller: Caller, reference: str, pool_size: int) -> Row:
        if pool_size > (row := await self.find(caller, reference)).pool_size:
            await self._check_pool(caller, _size_of(row), pool_size, row)
        await self._resize(row, pool_size)
        return await self.find(caller, row.id)

    async def _check_pool(
        self, caller: Caller, machine: Size, count: int, instead_of: Row | None
    ) -> None:
        rows = await self._store.read(_TABLE.select().filter_by(team_id=caller.team_id))
        others = [row for row in rows if not (instead_of and row.id == instead_of.id)]
        if count:
            pooled = [size for row in others for size in [_size_of(row)] * row.pool_size]
            self.check_pool(caller, [*pooled, *[machine] * count])

    async def _resize(self, row: Row, pool_size: int) -> None:
        for changed in await self.registry.update(row.id, pool_size=pool_size):
            await self.keep_pool(changed)
        await self._store.changes.tell("template", row.id)

    async def delete(self, caller: Caller, reference: str) -> None:
        """A name alone stands for every version."""
        await self.find(caller, reference)
        for row in await self.versions(caller, reference):
            await self.registry.delete(row.id)

    async def share(self, caller: Caller, reference: str) -> str:
        """An earlier code stops working."""
        code, row = f"share_{secrets.token_hex(20)}", await self.find(caller, reference)
        await self.registry.update(row.id, share_hash=_hash(code))
        return code

    async def unshare(self, caller: Caller, reference: str) -> None:
        await self.find(caller, reference)
        for row in await self.versions(caller, reference):
            await self.registry.update(row.id, share_hash=None)

    async def claim(self, caller: Caller, code: str, name: str | None, key: str | None) -> Row:
        """The copy is the caller's own. The giver's policy and secrets don't come with it."""
        shared = (_TABLE.c.share_hash == _hash(code), _TABLE.c.state == "ready")
        if not (found := await self._store.read(sa.select(_TABLE).where(*shared))):
            raise TemplateNotFoundError("no template has this code", "Ask its team for a new one.")
        (source,) = found

        async def copy(ids: list[str]) -> None:
            await self._depot.fetch_saved(source.id)
            await self._host.snapshots.copy(source.id, ids[0])
            await self._depot.keep_saved(ids[0], source.region)

        values = schema.makeup_of(source) | Terms(Policy.parse(PACKAGES), ()).columns()
        values |= {"start": source.start, "size_bytes": source.size_bytes}
        with self._host.shelf.holding(source.image_digest):
            request = Request(caller, key, [source.id, name])
            return await self._add(request, name or source.family, None, values, copy)
