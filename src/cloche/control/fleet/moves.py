"""Sandboxes that leave this host and that come to it, always at rest and by way of the bucket.

A row names the one host that may run its sandbox. That host gives it up, and the next claims it.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from cloche.control.books.owners import Owner
from cloche.control.fleet.directory import Node
from cloche.control.fleet.holdings import TABLE
from cloche.control.fleet.losses import BOXES, HOST_LOST
from cloche.control.fleet.peers import Json, Line, UnreachedError
from cloche.control.networks import Terms
from cloche.control.recovery import WAS_RUNNING
from cloche.control.schema import NOWHERE
from cloche.control.store import Row, StoreUnavailableError
from cloche.control.throwaways import GRACE_AFTER_RESTART
from cloche.errors import CapacityError, ClocheError, ServerUnavailableError
from cloche.host.makeup import Makeup
from cloche.host.records import RECORD, SandboxRecord
from cloche.system.storage import dump_record, publish, remove_tree
from cloche.system.tasks import Tasks
from cloche.system.threads import in_saving_thread

if TYPE_CHECKING:
    from cloche.control.fleet.member import Member
    from cloche.control.plane import ControlPlane

log = logging.getLogger(__name__)


class Moves:
    def __init__(self, fleet: Member, plane: ControlPlane) -> None:
        self._fleet, self._plane, self._host = fleet, plane, plane.host
        self._moving: dict[str, asyncio.Event] = {}
        self.on_leave: Callable[[str, bool], None] = lambda key, was_at_rest: None
        self.tasks = Tasks()
        fleet.peers.handlers["take"] = self._serve_take

    def is_moving(self, key: str) -> bool:
        return key in self._moving

    async def until_settled(self, key: str) -> None:
        while done := self._moving.get(key):
            await done.wait()

    @contextlib.asynccontextmanager
    async def _holding_back(self, key: str) -> AsyncIterator[None]:
        await self.until_settled(key)
        self._moving[key] = asyncio.Event()
        try:
            yield
        finally:
            self._moving.pop(key).set()

    async def bring(self, row: Row, avoid: Collection[str] = ()) -> bool:
        """Has some host take one that is nowhere. Returns False if there is nothing to take."""
        fleet, tried = self._fleet, set(avoid)
        if not (needs := await fleet.demands.of_stored(row)):
            return False
        await fleet.directory.freshen()
        while True:
            try:
                node = fleet.placement.choose(needs, tried)
            except CapacityError:
                node = fleet.placement.choose(needs, tried, runs=False)
            tried.add(node.id)
            with contextlib.suppress(UnreachedError):
                await self._ask_to_take(node, row.id)
                return True

    async def _ask_to_take(self, node: Node, key: str) -> None:
        if node.id == self._fleet.host_id:
            await self.take(key)
        else:
            await self._fleet.peers.call(node, "take", key=key)

    async def _serve_take(self, line: Line, asked: Json) -> None:
        await self.take(asked["key"])
        await line.say()

    async def take(self, key: str) -> None:
        """Unless another host has been quicker."""
        await self.tasks.finish(self._take(key))

    async def _take(self, key: str) -> None:
        plane, is_free = self._plane, BOXES.host_id.in_((NOWHERE, self._fleet.host_id))
        async with self._holding_back(key):
            row = await plane.sandboxes.by_id(key)
            if (
                key in self._host.sandboxes
                or not row
                or row.host_id not in (NOWHERE, self._fleet.host_id)
            ):
                return
            self._fleet.check_may_run()
            async with self._host.saves.draft() as draft:
                holding = await self._fetch(row, draft)
                # Another host may have had it, and given it up again, meanwhile.
                is_same = sa.exists().where(TABLE.c.id == holding.id) if holding else sa.true()
                is_made = BOXES.state.not_in(("creating", "deleting"))
                claim = plane.sandboxes.reassign(
                    BOXES.id == key, is_free, is_same, is_made, host_id=self._fleet.host_id
                )
                if not (claimed := await claim):
                    return
                await remove_tree(folder := self._host.home.sandboxes / key)
                await in_saving_thread(lambda: publish(draft, folder))
            if holding:
                self._fleet.depot.note_arrival(key, holding)
            await self._arrive(claimed[0])
            record = self._host.sandbox(key).record
        if record.resting and record.reason in WAS_RUNNING:
            plane.states.tasks.spawn(plane.states.awake(key, record.reason))

    async def _fetch(self, row: Row, draft: Path) -> Row | None:
        """One that has only snapshots gets a record from the newest."""
        depot = self._fleet.depot
        if holding := await depot.holdings.find(row.id):
            await depot.fetch_into(holding, draft, "what the sandbox has saved")
            makeup = Makeup.model_validate(holding.about["makeup"])
        else:
            newest = [each.id for _, each in await self._plane.saving.newest_first(row.id)]
            if not (found := await depot.holdings.find_all(newest[:1])):
                raise ServerUnavailableError("the sandbox's snapshots have just gone", "Try again.")
            makeup = Makeup.model_validate(found[newest[0]].about["makeup"])
            (draft / RECORD).write_text(
                dump_record(SandboxRecord(makeup=makeup, env={}, machine_id=""))
            )
        await depot.fetch_makeup(makeup)
        await self._host.sources.learn(makeup.image)
        return holding

    async def _arrive(self, row: Row) -> None:
        plane, key, its = self._plane, row.id, BOXES.id == row.id
        await plane.previews.take_up(its)
        await plane.volumes.take_up(its)
        plane.enrol(key, Owner(row.team_id, row.key_id, row.name, row.tags), Terms.of(row))
        plane.sandboxes.remember(row)
        self._host.sandboxes.take_in(key)
        plane.look_after(row)
        if row.throwaway:
            plane.throwaways.start_clock(key, GRACE_AFTER_RESTART)
        if row.state == "failed":
            await self._host.sandbox(key).end(row.end_reason)
            if row.end_reason == HOST_LOST and await plane.states.bring_back(key):
                log.info("sandbox %s has come back from its last stored state", key)
        await plane.publishing.take_over(row)

    async def send(self, key: str, to: Node | None) -> None:
        """With no host to go to, it stays in the bucket until it is asked for."""
        await self.tasks.finish(self._send(key, to))

    async def _send(self, key: str, to: Node | None) -> None:
        plane, is_ours = self._plane, BOXES.host_id == self._fleet.host_id

        async def release() -> None:
            # Until it is known how that went, the sandbox must not wake here.
            while True:
                with contextlib.suppress(StoreUnavailableError):
                    await plane.sandboxes.reassign(BOXES.id == key, is_ours, host_id=NOWHERE)
                    break
                await asyncio.sleep(1)
            self.on_leave(key, was_at_rest)
            await self._host.delete(key)

        async with self._holding_back(key):
            if key not in self._host.sandboxes:
                return
            was_at_rest = bool(self._host.sandbox(key).record.resting)
            await plane.states.leave(key, release)
            await self.let_go(key)
            await plane.oversight.metering.spool.flush()
            try:
                if to:
                    await self._ask_to_take(to, key)
            except ClocheError as error:
                log.warning("sandbox %s waits in the bucket for a host: %s", key, error)

    async def let_go(self, key: str) -> None:
        """Of this host's copy of one that is another's now, or has been deleted."""
        self.on_leave(key, False)
        await self._plane.endings.let_go(key)
        self._plane.oversight.owners.pop(key, None)
        self._fleet.depot.forget(key)

    async def wake_elsewhere(self, key: str) -> None:
        fleet, row = self._fleet, await self._plane.sandboxes.as_last_seen(key)
        is_paused = self._host.sandbox(key).record.resting == "paused"
        needs = await fleet.demands.of_running(row) if is_paused else fleet.demands.of_row(row)
        await fleet.directory.freshen()
        try:
            node = fleet.placement.choose(needs, [fleet.host_id])
        except CapacityError:
            return
        await self.send(key, node)
        raise UnreachedError(f"the sandbox has moved to the host {node.name!r}", "Try again.")
