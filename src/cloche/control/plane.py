"""Every decision that front doors ask for. It keeps the store and the host in agreement."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.agents import AgentCatalog
from cloche.control.annexes import Annexes
from cloche.control.backups import back_up
from cloche.control.books.owners import Owner
from cloche.control.built_ins import BuiltIns
from cloche.control.creation import Creation
from cloche.control.deadlines import Deadlines
from cloche.control.endings import Endings
from cloche.control.events import Events
from cloche.control.images import Images
from cloche.control.imaging import Imaging
from cloche.control.keepers import Keepers
from cloche.control.lifecycle_options import ResumeOptions
from cloche.control.networks import Networks, Terms
from cloche.control.options import SandboxChanges
from cloche.control.origins import Origins
from cloche.control.oversight import Oversight
from cloche.control.previews import Previews
from cloche.control.publishing import Publishing
from cloche.control.reach import Reach
from cloche.control.recovery import Recovery
from cloche.control.registry import Request
from cloche.control.sandbox_rows import SandboxRows
from cloche.control.saving import Saving
from cloche.control.ssh_keys import SshKeys
from cloche.control.states import States
from cloche.control.store import Row, Store
from cloche.control.surroundings import Surroundings
from cloche.control.teams.retention import Sweeper
from cloche.control.teams.roster import Team
from cloche.control.templates import Templates
from cloche.control.throwaways import GRACE_AFTER_RESTART, Throwaways
from cloche.control.turns import Turns
from cloche.control.vault import Vault
from cloche.control.volumes import Volumes
from cloche.control.webhooks import Webhooks
from cloche.errors import (
    InvalidArgumentError,
    ServerUnavailableError,
    SnapshotUnusableError,
)
from cloche.host.activity import AWAITING, BRIEF
from cloche.host.diffs import Change
from cloche.host.guest import ended_error
from cloche.host.host import Host
from cloche.host.sandbox import Sandbox
from cloche.system.tasks import Tasks

T = TypeVar("T")


class ControlPlane:
    def __init__(self, store: Store, host: Host, vault: Vault, fleet: Surroundings) -> None:
        self.host, self.vault, self.fleet, self.depot = host, vault, fleet, fleet.depot
        self.may_emulate = False
        """Whether the operator allows emulation to every caller."""
        self.expirers: list[Callable[[Row], Awaitable[bool]]] = []
        """Front doors that end their own sandboxes' lifetimes. True means that one has."""
        self.oversight, self.events = Oversight(store, host, vault, fleet), Events(store)
        teams, quotas, host_id = self.oversight.teams, self.oversight.quotas, fleet.host_id
        self.store, self.turns, self._long_work = store, Turns(), Tasks()
        creation, self.endings = Creation(self), Endings(self)
        self.create, self.set_up = creation.create, creation.set_up
        self.borrow, self.fork = creation.borrow, creation.fork
        self.delete_sandbox = self.endings.delete
        self.sandboxes = SandboxRows(
            store, host_id, self.endings.free, self.events, self.oversight.keeps_nothing_of
        )
        self.throwaways = Throwaways(lambda key: self._long_work.spawn(self.endings.abandon(key)))
        self.networks = Networks(host, self.sandboxes, vault, teams, fleet)
        self.agents, self.annexes = AgentCatalog(store, vault), Annexes(store)
        self.images = Images(store, host, self.depot)
        self.imaging = Imaging(host, self.images, self.networks, self.borrow)
        self.templates = Templates(store, host, fleet, self.borrow)
        self.volumes = Volumes(store, host, fleet)
        self.webhooks = Webhooks(store, fleet, self.events, vault, host.commons.dialer)
        self.saving = Saving(store, host, fleet, self.turns, self.networks, self.images)
        self.snapshots = self.saving.registry
        self.states = States(
            host, self.sandboxes, self.turns, self.saving, self.volumes, quotas, fleet
        )
        self.recovery = Recovery(
            host, self.sandboxes, self.states, self.networks, self.oversight.owners
        )
        self.previews = Previews(store, host.home.entrances, host.config.network.max_connections)
        self.reach = Reach(self.use, self.previews.find)
        self.publishing = Publishing(store, host_id, host.config.publish, self.reach)
        self.ssh_keys = SshKeys(store, host_id, self.sandboxes)
        self.keepers = Keepers(host, self.states, self.turns, self.saving, self.volumes)
        self._ours = schema.sandboxes.c.host_id == host_id
        self._lifetimes = Deadlines(
            store, schema.sandboxes, self.endings.expire, lambda: self._ours
        )
        self.built_ins = BuiltIns(self.imaging, self.templates, self._long_work)
        self.origins = Origins(self.imaging, self.snapshots, self.templates, self.built_ins)
        self.imaging.layered = self.built_ins.image
        self.states.on_change, self.networks.awake = self.keepers.review, self.states.awake
        host.grant_for = self.networks.grant_for
        books = self.oversight.audit, self.oversight.ledger
        self._sweeper = Sweeper(store, host, teams, *books, self.snapshots)
        self.oversight.pause, teams.on_change = self.states.pause, self._on_team_changed
        teams.on_reload = self._apply
        for kind in (self.snapshots, self.templates.registry, self.volumes.registry):
            kind.admit = quotas.check_storage
        self.imaging.admit, self.templates.check_pool = quotas.check_storage, quotas.check_pool
        self.sandboxes.admit = partial(quotas.check_storage, adds_much=False)

    async def open(self) -> None:
        await self.vault.open()
        await self.oversight.open()
        await self.fleet.before_adoption(self)
        found = await self.host.open()
        await self.volumes.recover()
        await self.saving.recover()
        for row in await self.recovery.reconcile(found):
            self.keepers.review(row)
            if row.throwaway:
                self.throwaways.start_clock(row.id, GRACE_AFTER_RESTART)
        await self.templates.recover()
        await self.webhooks.recover()
        await self.previews.take_up(self._ours)
        await self.publishing.recover()
        await self.ssh_keys.registry.sweep()
        await self.fleet.after_recovery()
        self._lifetimes.start()
        self.oversight.start(self._sweep)

    async def _sweep(self) -> None:
        self._sweeper.sweep_output(self.oversight.owners)
        if self.fleet.is_steward:
            await self.events.prune(self.host.config.lifecycle.keep_events_days)
            await self._sweeper.sweep_all()
            await self.store.forget_the_deleted()

    async def _on_team_changed(self, team: Team) -> None:
        await self._apply(team)
        await self._sweeper.sweep(team.id)

    async def _apply(self, team: Team) -> None:
        self.networks.regrant_team(team.id)
        self._sweeper.sweep_output(self.oversight.owners)
        await self.oversight.review_limits()

    async def check_ready(self) -> None:
        """Raises unless the store answers, and the disk has room."""
        await self.events.latest()
        self.host.capacity.check_disk()

    async def close(self, *, pause: bool = False) -> None:
        self.throwaways.close()
        await self.oversight.stop()
        await self.reach.tasks.drain(0)
        await self.publishing.close()
        for each in (self.keepers, self._lifetimes, self.saving.ages, self.host.setup):
            await each.close()
        await self._long_work.drain(0)
        await self.states.tasks.drain(0)
        await self.sandboxes.tasks.drain(10)
        if pause:
            await self.recovery.pause_all()
        await self.turns.close()
        for kind in (self.saving, self.templates, self.volumes, self.webhooks, self.ssh_keys):
            await kind.registry.tasks.drain(10)
        await self.webhooks.close()
        await self.fleet.close()
        await self.host.close()
        await self.states.tasks.drain(0)
        await self.vault.close()
        await self.oversight.close()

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

    def allowed(self, caller: Caller) -> Caller:
        return replace(caller, may_emulate=self.may_emulate or caller.may_emulate)

    def enrol(self, key: str, owner: Owner, terms: Terms) -> None:
        """A sandbox that is about to be on this host."""
        self.networks.enrol(key, owner.team_id, owner.name, terms)
        self.oversight.owners[key] = owner

    def look_after(self, row: Row) -> None:
        if row.host_id == self.fleet.host_id:
            self.keepers.review(row)
            if row.expires_at:
                self._lifetimes.review()

    async def looked_after(self, change: Coroutine[Any, Any, list[Row]]) -> list[Row]:
        async def work() -> list[Row]:
            for row in (rows := await change):
                self.look_after(row)
            return rows

        return await self.sandboxes.tasks.finish(work())

    @contextlib.asynccontextmanager
    async def look(self, caller: Caller, reference: str) -> AsyncIterator[tuple[Row, Sandbox]]:
        """For what the host knows by itself. It wakes no sandbox, and keeps none awake."""
        row = await self.sandboxes.find_made(caller, reference)
        if row.state == "failed" and row.id not in self.host.sandboxes:
            raise ended_error(row.end_reason, row.end_detail)
        with self.throwaways.in_use(row.id) if row.throwaway else contextlib.nullcontext():
            yield row, self.host.sandbox(row.id)

    @contextlib.asynccontextmanager
    async def use(
        self, caller: Caller, reference: str, patience: float = BRIEF
    ) -> AsyncIterator[tuple[Row, Sandbox]]:
        """For what needs its guest. A pause waits for the block, for `patience` seconds."""
        async with self.look(caller, reference) as (row, sandbox):
            if not sandbox.is_awake:
                await self.states.awake(row.id)
            with sandbox.activity.used(patience):
                yield row, sandbox

    async def snapshot(
        self, caller: Caller, reference: str, name: str | None, memory: bool, key: str | None
    ) -> Row:
        async with self.look(caller, reference) as (source, sandbox):
            with sandbox.activity.used(AWAITING):
                request = Request(caller, key, [source.id, name, memory])
                return await self.saving.take(request, source, memory, name=name)

    async def diff(
        self, caller: Caller, reference: str, snapshot: str, under: str, patch: bool
    ) -> AsyncGenerator[list[Change]]:
        async with self.look(caller, reference) as (_, sandbox):
            row = await self.snapshots.find_made(caller, snapshot)
            with sandbox.activity.used(AWAITING):
                batches = self.saving.diff(sandbox.id, row, under, patch)
                async with contextlib.aclosing(batches):
                    async for batch in batches:
                        yield batch

    async def update(self, caller: Caller, reference: str, changes: SandboxChanges) -> Row:
        row = await self.sandboxes.find_made(caller, reference)
        values = changes.upkeep_columns() | changes.model_dump(include={"tags"}, exclude_unset=True)
        if values:
            await self.looked_after(self.sandboxes.update(row.id, True, **values))
        if "tags" in values:
            await self.oversight.retag(row.id, changes.tags)
        return await self.sandboxes.find(caller, row.id)

    async def resume(self, caller: Caller, sandbox_id: str, options: ResumeOptions) -> None:
        await self.states.resume(self.allowed(caller), sandbox_id, options)

    async def rewind(
        self, caller: Caller, sandbox_id: str, snapshot: str, memory: bool | None, key: str | None
    ) -> None:
        caller.require("snapshots:read")
        row = await self.snapshots.find_made(caller, snapshot)
        if memory and not row.memory:
            raise SnapshotUnusableError(f"snapshot {snapshot!r} holds files alone")
        if row.region not in (None, (await self.sandboxes.as_last_seen(sandbox_id)).region):
            message = f"the snapshot is bound to the region {row.region!r}, and the sandbox is not"
            raise InvalidArgumentError(message, "Create a new sandbox from the snapshot.")
        await self.states.rewind(sandbox_id, row, row.memory and memory is not False, key)

    async def back_up(self, target: Path) -> list[str]:
        parts = (self.store, self.host, self.sandboxes, self.turns, self.saving)
        await self.oversight.bring_up_to_date()
        await self.oversight.audit.spool.flush()
        return await self.until_closed(back_up(*parts, target))

    async def delete_snapshot(self, caller: Caller, reference: str) -> None:
        await self.snapshots.delete((await self.snapshots.find_settled(caller, reference)).id)
