"""Every decision that front doors ask for. It keeps the store and the host in agreement."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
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
from cloche.control.deadlines import Deadlines
from cloche.control.events import Events
from cloche.control.images import Images
from cloche.control.imaging import Imaging
from cloche.control.keepers import Keepers
from cloche.control.lifecycle_options import ResumeOptions
from cloche.control.networks import Networks, Terms
from cloche.control.options import SandboxChanges, SandboxOptions
from cloche.control.origins import Origin, Origins
from cloche.control.oversight import Oversight
from cloche.control.previews import Previews
from cloche.control.publishing import Publishing
from cloche.control.reach import Reach
from cloche.control.recovery import Recovery, this_host
from cloche.control.registry import Registry, Request
from cloche.control.sandbox_rows import SandboxRows
from cloche.control.saving import Saving
from cloche.control.ssh_keys import SshKeys
from cloche.control.states import States
from cloche.control.store import Row, Store
from cloche.control.teams.retention import Sweeper
from cloche.control.teams.roster import Team
from cloche.control.templates import Templates
from cloche.control.throwaways import GRACE_AFTER_RESTART, Throwaways
from cloche.control.turns import Turns
from cloche.control.vault import Vault
from cloche.control.volumes import Volumes, mounts_column
from cloche.control.waiting import reserved
from cloche.control.webhooks import Webhooks
from cloche.errors import (
    ClocheError,
    DiskFullError,
    ServerUnavailableError,
    SetupPendingError,
    SnapshotUnusableError,
)
from cloche.host.activity import AWAITING, BRIEF, COPYING
from cloche.host.diffs import Change
from cloche.host.entrypoints import IN_THE_BACKGROUND, through_entrypoint
from cloche.host.guest import ended_error
from cloche.host.host import Host
from cloche.host.imaging.news import News
from cloche.host.readiness import START
from cloche.host.sandbox import Sandbox
from cloche.system.tasks import Tasks

T = TypeVar("T")
_INHERITED = ("isolation", "tags", "idle_timeout", "expires_at", "on_expiry")
_RETRY = 10
log = logging.getLogger(__name__)


class ControlPlane:
    def __init__(self, store: Store, host: Host, vault: Vault, host_id: str) -> None:
        self.host, self.vault = host, vault
        self.may_emulate = False
        """Whether the operator allows emulation to every caller."""
        self.expirers: list[Callable[[Row], Awaitable[bool]]] = []
        """Front doors that end their own sandboxes' lifetimes. True means that one has."""
        self.oversight, self.events = Oversight(store, host, vault), Events(store)
        teams, quotas = self.oversight.teams, self.oversight.quotas
        self._store, self._turns, self._long_work = store, Turns(), Tasks()
        self.sandboxes = SandboxRows(
            store, host_id, self._free_sandbox, self.events, self.oversight.keeps_nothing_of
        )
        self._throwaways = Throwaways(lambda key: self._long_work.spawn(self._abandon(key)))
        self.networks = Networks(host, self.sandboxes, vault, teams)
        self.agents, self.annexes = AgentCatalog(store, vault), Annexes(store)
        self.images = Images(store, host)
        self.imaging = Imaging(host, self.images, self.networks, self.borrow)
        self.templates = Templates(store, host, host_id, self.borrow)
        self.volumes = Volumes(store, host, host_id)
        self.webhooks = Webhooks(store, host_id, self.events, vault, host.commons.dialer)
        self.saving = Saving(store, host, host_id, self._turns, self.networks, self.images)
        self.snapshots = self.saving.registry
        self.states = States(host, self.sandboxes, self._turns, self.saving, self.volumes, quotas)
        self.recovery = Recovery(
            host, self.sandboxes, self.states, self.networks, self.oversight.owners
        )
        self.previews = Previews(store, host.home.entrances, host.config.network.max_connections)
        self.reach = Reach(self.use, self.previews.find)
        self.publishing = Publishing(store, host_id, host.config.publish, self.reach)
        self.ssh_keys = SshKeys(store, host_id, self.sandboxes)
        self._keepers = Keepers(host, self.states, self._turns, self.saving, self.volumes)
        self._lifetimes = Deadlines(store, schema.sandboxes, self._expire)
        self.built_ins = BuiltIns(self.imaging, self.templates, self._long_work)
        self.origins = Origins(self.imaging, self.snapshots, self.templates, self.built_ins)
        self.imaging.layered = self.built_ins.image
        self.states.on_change, self.networks.awake = self._keepers.review, self.states.awake
        host.grant_for = self.networks.grant_for
        books = self.oversight.audit, self.oversight.ledger
        self._sweeper = Sweeper(store, host, teams, *books, self.snapshots)
        self.oversight.pause, teams.on_change = self.states.pause, self._on_team_changed
        for kind in (self.snapshots, self.templates.registry, self.volumes.registry):
            kind.admit = quotas.check_storage
        self.imaging.admit, self.templates.check_pool = quotas.check_storage, quotas.check_pool
        self.sandboxes.admit = partial(quotas.check_storage, adds_much=False)

    @classmethod
    async def open(cls, store: Store, host: Host, vault: Vault) -> ControlPlane:
        plane = cls(store, host, vault, await this_host(store))
        await vault.open()
        await plane.oversight.open()
        await plane._recover()
        return plane

    async def _recover(self) -> None:
        found = await self.host.open()
        await self.volumes.recover()
        await self.saving.recover()
        for row in await self.recovery.reconcile(found):
            self._keepers.review(row)
            if row.throwaway:
                self._throwaways.start_clock(row.id, GRACE_AFTER_RESTART)
        await self.templates.recover()
        await self.webhooks.recover()
        await self.previews.recover()
        await self.publishing.recover()
        await self.ssh_keys.registry.sweep()
        self._lifetimes.start()
        self.oversight.start(self._sweep)

    async def _sweep(self) -> None:
        await self.events.prune(self.host.config.lifecycle.keep_events_days)
        await self._sweeper.sweep_all()
        await self._store.forget_the_deleted()

    async def _on_team_changed(self, team: Team) -> None:
        self.networks.regrant_team(team.id)
        await self.oversight.review_limits()
        await self._sweeper.sweep(team.id)

    async def check_ready(self) -> None:
        """Raises unless the store answers, and the disk has room."""
        await self.events.latest()
        self.host.capacity.check_disk()

    async def close(self, *, pause: bool = False) -> None:
        self._throwaways.close()
        await self.oversight.stop()
        await self.reach.tasks.drain(0)
        await self.publishing.close()
        for each in (self._keepers, self._lifetimes, self.saving.ages, self.host.setup):
            await each.close()
        await self._long_work.drain(0)
        await self.states.tasks.drain(0)
        await self.sandboxes.tasks.drain(10)
        if pause:
            await self.recovery.pause_all()
        await self._turns.close()
        for kind in (self.saving, self.templates, self.volumes, self.webhooks, self.ssh_keys):
            await kind.registry.tasks.drain(10)
        await self.webhooks.close()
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

    def _allowed(self, caller: Caller) -> Caller:
        return replace(caller, may_emulate=self.may_emulate or caller.may_emulate)

    async def _origin(self, caller: Caller, options: SandboxOptions, news: News | None) -> Origin:
        if options.agent is not None:
            agent = await self.agents.find(caller, options.agent)
            # A missing key is told before an image is built for minutes.
            await self._terms(caller, options, None)
            if not (options.image or options.snapshot or options.template):
                options = options.model_copy(update={"image": agent.image})
        return await self.origins.find(self._allowed(caller), options, news)

    async def _terms(self, caller: Caller, options: SandboxOptions, saved: Row | None) -> Terms:
        terms = await self.networks.terms_for(caller, options, saved)
        if options.agent is None:
            return terms
        caller.require("secrets:use")
        agent = await self.agents.find(caller, options.agent)
        return self.agents.equip(caller, options.agent, agent.keys, terms)

    async def create(
        self, caller: Caller, options: SandboxOptions, key: str | None, wait_for_setup: bool
    ) -> Row:
        origin = await self._origin(caller, options, News() if wait_for_setup else None)
        return await self._create(caller, options, origin, key, wait_for_setup)

    async def _create(
        self, caller: Caller, options: SandboxOptions, origin: Origin, key: str | None, waits: bool
    ) -> Row:
        with (
            self.host.shelf.holding((order := origin.order).root or ""),
            contextlib.ExitStack() as room,
        ):
            terms = await self._terms(caller, options, origin.saved)
            team = self.oversight.teams.find(caller.team_id).name
            wanted = await self.volumes.wanted(caller, team, options.volumes or {})
            filled = {path: row.id for path, row in wanted.volumes.items()}
            order = replace(order, mounts=wanted.mounts, volumes=filled)
            makeup = await self.host.planner.makeup(order, waits)
            self.volumes.check_inherited(caller, team, makeup)
            start = None
            if options.entrypoint:
                settings = self.host.shelf.record(makeup.image).settings
                start = through_entrypoint(settings, IN_THE_BACKGROUND)
            values = options.model_dump(include={"name", "tags", "throwaway"}) | vars(order.size)
            values |= makeup.model_dump(include={"engine", "isolation", "init", "nested"})
            values |= {"image": order.image, "image_digest": makeup.image}
            values |= {"volumes": mounts_column(makeup, wanted.held), "state_reason": "created"}

            async def make(ids: list[str]) -> dict[str, object]:
                self.networks.enrol(ids[0], caller.team_id, options.name, terms)
                self.oversight.owners[ids[0]] = owner
                await self.volumes.attach(ids[0], wanted)
                room.close()
                making = partial(self.host.create, ids[0], order, makeup)
                await self.states.with_room("create", ids, order.size, making)
                if start:
                    await self.host.sandbox(ids[0]).commands.start(START, start)
                if options.throwaway:
                    self._throwaways.start_clock(ids[0])
                return options.upkeep_columns()

            owner = Owner(caller.team_id, caller.key_id, options.name, options.tags)
            request = Request(caller, key, options.model_dump(exclude={"logins", "queue_timeout"}))
            if (seconds := options.queue_timeout) and not await self.sandboxes.made_for(request):
                waiting = reserved(
                    self.oversight, self.states, self.host, caller, order.size, seconds
                )
                room.callback(await waiting)
            values |= terms.columns() | origin.columns()
            return (await self._looked_after(self.sandboxes.create(request, values, make)))[0]

    async def _looked_after(self, change: Coroutine[Any, Any, list[Row]]) -> list[Row]:
        async def work() -> list[Row]:
            for row in (rows := await change):
                self._keepers.review(row)
                if row.expires_at:
                    self._lifetimes.review()
            return rows

        return await self.sandboxes.tasks.finish(work())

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
    async def borrow(
        self, caller: Caller, options: SandboxOptions, root: str | None, will_recur: bool = False
    ) -> AsyncIterator[tuple[Row, Sandbox]]:
        """As a throwaway, so that it goes even if the server dies meanwhile."""
        origin = await self._origin(caller, options, News())
        order = replace(origin.order, will_recur=will_recur)
        order = replace(order, root=root, image=f"sha256:{root}") if root else order
        throwaway = options.model_copy(update={"throwaway": True})
        row = await self._create(caller, throwaway, replace(origin, order=order), None, True)
        try:
            async with self.use(caller, row.id) as found:
                yield found
        finally:
            await self.sandboxes.delete(row.id, state_reason="requested")

    @contextlib.asynccontextmanager
    async def look(self, caller: Caller, reference: str) -> AsyncIterator[tuple[Row, Sandbox]]:
        """For what the host knows by itself. It wakes no sandbox, and keeps none awake."""
        row = await self.sandboxes.find_made(caller, reference)
        if row.state == "failed" and row.id not in self.host.sandboxes:
            raise ended_error(row.end_reason, row.end_detail)
        with self._throwaways.in_use(row.id) if row.throwaway else contextlib.nullcontext():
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

    async def fork(
        self,
        caller: Caller,
        reference: str,
        count: int,
        key: str | None,
        lifetime: float | None = None,
    ) -> list[Row]:
        """Children have no names, are no throwaways, and by default their parent's deadline."""
        async with self.use(caller, reference, COPYING) as (parent, sandbox):
            values = schema.makeup_of(parent) | {name: getattr(parent, name) for name in _INHERITED}
            if (terms := self.networks.terms_of(parent.id)).has_secrets:
                caller.require("secrets:use")
            team = self.oversight.teams.find(caller.team_id).name
            self.volumes.check_inherited(caller, team, sandbox.record.makeup)
            values |= terms.columns() | {"parent_id": parent.id, "throwaway": False}
            values |= {
                "volumes": mounts_column(sandbox.record.makeup, {}),
                "state_reason": "forked",
            }

            async def make(ids: list[str]) -> dict[str, object]:
                for each in ids:
                    self.networks.enrol(each, caller.team_id, None, terms)
                    self.oversight.owners[each] = Owner(
                        caller.team_id, caller.key_id, None, parent.tags
                    )
                forking = partial(self.host.fork, parent.id, ids)
                await self.states.with_room("fork", ids, sandbox.record.makeup.size, forking)
                return {"expires_at": time.time() + lifetime} if lifetime else {}

            request = Request(caller, key, ["fork", parent.id, count])
            return await self._looked_after(self.sandboxes.create(request, values, make, count))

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
            await self._looked_after(self.sandboxes.update(row.id, True, **values))
        if "tags" in values:
            await self.oversight.retag(row.id, changes.tags)
        return await self.sandboxes.find(caller, row.id)

    async def resume(self, caller: Caller, sandbox_id: str, options: ResumeOptions) -> None:
        await self.states.resume(self._allowed(caller), sandbox_id, options)

    async def rewind(
        self, caller: Caller, sandbox_id: str, snapshot: str, memory: bool | None, key: str | None
    ) -> None:
        caller.require("snapshots:read")
        row = await self.snapshots.find_made(caller, snapshot)
        if memory and not row.memory:
            raise SnapshotUnusableError(f"snapshot {snapshot!r} holds files alone")
        await self.states.rewind(sandbox_id, row, row.memory and memory is not False, key)

    async def back_up(self, target: Path) -> list[str]:
        parts = (self._store, self.host, self.sandboxes, self._turns, self.saving)
        await self.oversight.bring_up_to_date()
        await self.oversight.audit.spool.flush()
        return await self.until_closed(back_up(*parts, target))

    async def delete_sandbox(self, caller: Caller, reference: str, force: bool) -> None:
        row = await _settled(self.sandboxes, caller, reference)

        async def delete() -> None:
            try:
                if not force and row.state != "deleting":
                    await self.states.hand_over(row.id, "requested")
            except ClocheError as error:
                if row.id in self.host.sandboxes:
                    hint = (
                        "Mend that, or give force=True or --force, and lose what they have gained."
                    )
                    raise type(error)(
                        f"its volumes can't be saved: {error.message}", hint
                    ) from None
            await self.sandboxes.delete(row.id, state_reason="requested")

        await self.sandboxes.tasks.finish(delete())

    async def _hand_over_unasked(self, key: str, reason: str) -> None:
        """A full disk is waited out. A guest that won't hand over its volumes is not."""
        try:
            await self.states.hand_over(key, reason)
        except (DiskFullError, ServerUnavailableError):
            raise
        except ClocheError as error:
            log.error("%s goes without its volumes being saved: %s", key, error)

    async def _abandon(self, key: str) -> None:
        try:
            await self._hand_over_unasked(key, "abandoned")
            await self.sandboxes.delete(key, state_reason="abandoned")
        except DiskFullError:
            self._throwaways.start_clock(key, _RETRY)

    async def _expire(self, row: Row) -> None:
        for expirer in self.expirers:
            if await expirer(row):
                return
        if row.on_expiry == "delete":
            await self._hand_over_unasked(row.id, "lifetime")
        elif row.state != "failed":
            rest = self.states.stop if row.on_expiry == "stop" else self.states.pause
            await rest(row.id, "lifetime")
        now = await self.sandboxes.find(Caller(row.team_id), row.id)
        if (now.expires_at, now.on_expiry) != (row.expires_at, row.on_expiry):
            return
        if row.on_expiry == "delete":
            await self.sandboxes.delete(row.id, state_reason="lifetime")
        else:
            await self.sandboxes.update(row.id, expires_at=None)

    async def _free_sandbox(self, key: str) -> None:
        self._keepers.forget(key)
        self.previews.forget(key)
        await self.publishing.forget(key)
        await self._turns.take(key, partial(self.host.delete, key), last=True)
        await self.saving.trim(key, 0, of_all=self.oversight.keeps_nothing_of(key))
        await self.oversight.forget(key)
        self._throwaways.stop_clock(key)
        self.networks.forget(key)
        self.volumes.forget(key)

    async def delete_snapshot(self, caller: Caller, reference: str) -> None:
        await self.snapshots.delete((await _settled(self.snapshots, caller, reference)).id)


async def _settled(registry: Registry, caller: Caller, reference: str) -> Row:
    row = await registry.find(caller, reference)
    return await registry.find_made(caller, row.id) if row.state == "creating" else row
