"""Keeps a host in agreement with the store and the bucket, and empties it when it is drained."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import sqlalchemy as sa

from cloche.control.fleet import losses
from cloche.control.fleet.directory import Node
from cloche.control.fleet.losses import BOXES
from cloche.control.fleet.tally import UNRESERVED
from cloche.control.recovery import for_each
from cloche.control.schema import NOWHERE
from cloche.control.store import Row
from cloche.engines.footprint import MachineRecord
from cloche.errors import CapacityError, ClocheError, SnapshotUnusableError
from cloche.host.records import RECORD, SandboxRecord
from cloche.system.storage import read_record, remove_tree

if TYPE_CHECKING:
    from cloche.control.fleet.member import Member
    from cloche.control.plane import ControlPlane

log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, fleet: Member, plane: ControlPlane) -> None:
        self._fleet, self._plane, self._host = fleet, plane, plane.host
        self._is_ours = BOXES.host_id == fleet.host_id
        self.stuck: str | None = None
        """Why the drain is not over."""
        plane.store.changes.on("dropped", self._on_dropped)
        plane.store.changes.on("template", self._on_template)

    async def _ours(self, *conditions: sa.ColumnElement[bool]) -> set[str]:
        query = sa.select(BOXES.id).where(self._is_ours, *conditions)
        return {row.id for row in await self._plane.store.read(query)}

    async def settle_unadopted(self) -> None:
        """As a server starts: by their folders, since the machines may be stopped."""
        plane, host_id, home = self._plane, self._fleet.host_id, self._host.home
        here, ours = {each.name for each in home.sandboxes.glob("*")}, await self._ours()
        for key in here - ours:
            if not await losses.reclaim(plane.sandboxes, host_id, key):
                with contextlib.suppress(OSError, ClocheError):
                    machine_id = read_record(
                        SandboxRecord, home.sandboxes / key / RECORD
                    ).machine_id
                    if found := machine_id and self._host.roster.footprints.load(
                        MachineRecord, machine_id
                    ):
                        await found.free()
                await remove_tree(home.sandboxes / key)
        if missing := ours - here:
            is_made = BOXES.state.not_in(("creating", "deleting"))
            await losses.give_up(plane.sandboxes, host_id, BOXES.id.in_(missing), is_made)
        await plane.sandboxes.reassign(
            self._is_ours, BOXES.reserved_cpus.is_not(None), **UNRESERVED
        )

    def _is_busy(self, key: str) -> bool:
        return self._plane.sandboxes.is_making(key) or self._fleet.moves.is_moving(key)

    async def settle(self) -> None:
        """Lets go of what is another's, but for what is on its way there."""
        await self._settle(self._is_busy)

    async def settle_all(self) -> None:
        """Before frozen machines go on. A move that was cut short would wake its sandbox again."""
        await self._settle(self._plane.sandboxes.is_making)

    async def _settle(self, is_spared: Callable[[str], bool]) -> None:
        plane, here = self._plane, self._host.sandboxes.ids()
        for key in {each for each in here if not is_spared(each)} - await self._ours():
            is_here = key in self._host.sandboxes
            if not is_here or is_spared(key) or await self._ours(BOXES.id == key):
                continue
            if await losses.reclaim(plane.sandboxes, self._fleet.host_id, key):
                plane.sandboxes.remember(await plane.sandboxes.as_last_seen(key))
                if (record := self._host.sandbox(key).record).state != "running":
                    await plane.states.follow(key, record)
            else:
                log.info("sandbox %s is no longer this host's", key)
                await self._fleet.moves.let_go(key)

    async def store_the_rest(self) -> None:
        """Sandboxes that came to rest while others waited, or while the bucket was away."""

        async def keep(key: str) -> None:
            if (sandbox := self._host.sandbox(key)).record.resting:
                await self._fleet.depot.keep_sandbox(sandbox)

        for key in await self._ours(losses.RESTS, ~BOXES.is_stored):
            if key in self._host.sandboxes and not self._plane.turns.is_busy(key):
                await self._plane.turns.take(key, partial(keep, key))

    async def store_everything(self) -> None:
        """For an installation that was alone until now."""
        plane, depot = self._plane, self._fleet.depot
        for digest in await plane.images.needed():
            await depot.keep_image(digest)
        for row in (
            *await plane.snapshots.on_this_host(),
            *await plane.templates.registry.on_this_host(),
        ):
            if not await depot.holdings.find(row.id):
                try:
                    await depot.keep_saved(row.id, None)
                except SnapshotUnusableError as error:
                    log.error("%s is not put in the bucket: %s", row.id, error)
        for row in await plane.volumes.registry.on_this_host():
            await depot.keep_volume(row.id)
        await self.store_the_rest()

    async def _next_host(self, row: Row) -> Node | None:
        """None for the bucket. One that fits nowhere stays, unless this server is being ended."""
        fleet = self._fleet
        if self._host.sandbox(row.id).record.state != "running":
            return None
        try:
            return fleet.placement.choose(await fleet.demands.of_running(row), [fleet.host_id])
        except CapacityError:
            if fleet.is_leaving:
                return None
            raise

    async def drain(self) -> None:
        plane, fleet, reasons = self._plane, self._fleet, []

        async def send(key: str) -> None:
            try:
                row = await plane.sandboxes.as_last_seen(key)
                # The work that has borrowed one holds on to it, and soon deletes it.
                if not (row.throwaway and any(tag.startswith("cloche.") for tag in row.tags)):
                    await fleet.moves.send(key, await self._next_host(row))
            except ClocheError as error:
                if key in self._host.sandboxes:
                    reasons.append(f"{key}: {error.message}")

        await for_each(
            [each for each in self._host.sandboxes.ids() if not self._is_busy(each)], send
        )
        for row in await plane.templates.registry.on_this_host():
            for changed in await plane.templates.registry.update(row.id, host_id=NOWHERE):
                await plane.templates.keep_pool(changed)
        self.stuck = reasons[0] if reasons else None

    async def _on_dropped(self, key: str) -> None:
        self._fleet.moves.tasks.spawn(self._free(key))

    async def _free(self, key: str) -> None:
        if key in self._host.sandboxes and not self._plane.sandboxes.is_making(key):
            await self._fleet.moves.let_go(key)
        await self._fleet.cache.free(key)

    async def _on_template(self, key: str) -> None:
        if row := await self._plane.templates.registry.by_id(key):
            self._fleet.moves.tasks.spawn(self._plane.templates.keep_pool(row))
