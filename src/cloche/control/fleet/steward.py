"""The chores that are no host's in particular. Each is safe if two servers do it at once."""

from __future__ import annotations

import asyncio
import logging
import time
from typing import TYPE_CHECKING

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.fleet import losses
from cloche.control.fleet.depot import image_owner
from cloche.control.fleet.directory import HOSTS, Node
from cloche.control.fleet.holdings import TABLE
from cloche.control.fleet.lease import witness
from cloche.control.fleet.losses import BOXES, HOST_LOST, RESTS
from cloche.control.recovery import WAS_RUNNING, for_each
from cloche.control.registry import Registry
from cloche.control.schema import NOWHERE
from cloche.control.store import Row
from cloche.errors import CapacityError
from cloche.system.tasks import Chore, Tasks, repeat

if TYPE_CHECKING:
    from cloche.control.fleet.member import Member
    from cloche.control.plane import ControlPlane

# For the warden's glance, and for clocks that run at slightly different rates.
_MARGIN, _SLACK = 1, 1.02
_RETRY, _UNCLAIMED = 10, 6 * 3600
log = logging.getLogger(__name__)


class Steward:
    def __init__(self, fleet: Member, plane: ControlPlane) -> None:
        self._fleet, self._plane, self._store = fleet, plane, plane.store
        self._lease = fleet.settings.lease_seconds
        self._unchanged_since: dict[str, tuple[object, float]] = {}
        self._revoked_at: dict[str, float] = {}
        self._last_look, self._tried = 0.0, dict[str, float]()
        self.tasks = Tasks()

    def start(self) -> None:
        often = self._fleet.lease.interval
        chores = {self._watch: often / 2, self._find_homes: often / 2, self._review: often}
        for chore, interval in (chores | {self._collect: self._lease / 2}).items():
            self.tasks.spawn(repeat(self._if_steward(chore), interval))
        self.tasks.spawn(repeat(self._plane.webhooks.review, often))

    def _if_steward(self, chore: Chore) -> Chore:
        async def work() -> None:
            if self._fleet.is_steward:
                await chore()

        return work

    async def _review(self) -> None:
        self._plane.saving.ages.review()

    async def _watch(self) -> None:
        """Only silence that this server has seen counts: none while the store was away."""
        await self._fleet.directory.refresh()
        now, nodes = time.monotonic(), self._fleet.directory.nodes
        seen = {} if now - self._last_look > self._lease / 4 else self._unchanged_since
        self._last_look, self._unchanged_since = now, {}
        for key, node in nodes.items():
            mark, since = seen.get(key, (None, now))
            since = since if mark == node.row.seen else now
            self._unchanged_since[key] = node.row.seen, since
            if node.row.state == "lost":
                await self._clear_up_after(node)
            elif node.row.state == "silent" or now - since > self._lease / 2 + (
                node.row.excused or 0
            ):
                await self._revoke(node)

    async def _change(self, node: Node, was: str, state: str) -> bool:
        same = HOSTS.update().filter_by(
            id=node.id, lease=node.row.lease, seen=node.row.seen, state=was
        )
        return bool(
            await self._store.write(
                lambda c: c.execute(same.values(state=state)).rowcount, lock=None
            )
        )

    async def _revoke(self, node: Node) -> None:
        # Its own may be from before the setting was lowered.
        token, lease = node.row.lease, max(self._lease, node.report.lease_seconds)
        if node.row.state == "ready":
            if await self._change(node, "ready", "silent"):
                log.warning(
                    "the %s %s is silent, and its lease is revoked", node.row.role, node.name
                )
        elif token not in self._revoked_at:
            await asyncio.to_thread(self._fleet.buckets[None].delete, witness(node.id, token))
            self._revoked_at[token] = time.monotonic()
        elif time.monotonic() - self._revoked_at[token] > lease * _SLACK + _MARGIN:
            if await self._change(node, "silent", "lost"):
                log.warning("the %s %s is lost", node.row.role, node.name)
            del self._revoked_at[token]

    def _kinds(self) -> dict[sa.Table, Registry]:
        plane = self._plane
        owners = (plane.saving, plane.templates, plane.volumes, plane.webhooks, plane.ssh_keys)
        return {each.registry.table: each.registry for each in owners}

    async def _clear_up_after(self, node: Node) -> None:
        """Its row is held meanwhile, so that it can't come back unseen between two steps."""
        if not (token := node.row.lease):
            return
        same = {"id": node.id, "lease": token, "state": "lost"}
        is_lost = sa.select(HOSTS.c.id).filter_by(**same).with_for_update(read=True).exists()
        for row in await losses.give_up(self._plane.sandboxes, node.id, is_lost):
            log.warning("sandbox %s was on the host %s, which is lost", row.id, node.name)

        def write(connection: sa.Connection) -> None:
            if connection.execute(HOSTS.update().filter_by(**same).values(lease=None)).rowcount:
                for table in self._kinds():
                    state = sa.case((table.c.state == "ready", "ready"), else_="deleting")
                    its = table.update().filter_by(host_id=node.id)
                    connection.execute(its.values(host_id=NOWHERE, state=state))
                connection.execute(TABLE.delete().filter_by(host_id=node.id, is_whole=False))
                connection.execute(HOSTS.delete().filter_by(id=node.id, role="replica"))

        await asyncio.to_thread(self._fleet.buckets[None].delete, witness(node.id, token))
        await self._store.write(write)

    async def _find_homes(self) -> None:
        """For those that are nowhere, and that should run, or whose time has come."""
        snapshots, now = schema.snapshots.c, time.time()
        has_a_state = sa.or_(
            sa.exists().where(TABLE.c.owner == BOXES.id, TABLE.c.is_whole),
            sa.exists().where(snapshots.sandbox_id == BOXES.id, snapshots.state == "ready"),
        )
        is_wanted = (
            (RESTS & BOXES.state_reason.in_(WAS_RUNNING))
            | (BOXES.expires_at <= now)
            | BOXES.throwaway
        )
        is_wanted |= ((BOXES.end_reason == HOST_LOST) & has_a_state) | (BOXES.state == "deleting")
        query = sa.select(schema.sandboxes).where(BOXES.host_id == NOWHERE, is_wanted)
        self._tried = {key: when for key, when in self._tried.items() if when > now - _RETRY}
        rows = {row.id: row for row in await self._store.read(query) if row.id not in self._tried}
        self._tried |= dict.fromkeys(rows, now)
        await for_each(list(rows), lambda key: self._find_a_home(rows[key]))

    async def _find_a_home(self, row: Row) -> None:
        plane, is_due = self._plane, 0 < (row.expires_at or 0) <= time.time()
        if row.state == "deleting" or (row.throwaway and row.state == "failed"):
            await plane.sandboxes.delete(row.id)
            return
        try:
            is_taken = await self._fleet.moves.bring(row)
        except CapacityError:
            # To be put to rest can wait, since it does not run.
            if not (is_due and row.on_expiry == "delete"):
                raise
            is_taken = False
        if is_due and not is_taken:
            await plane.endings.expire(row)

    async def _collect(self) -> None:
        for table, registry in self._kinds().items():
            for row in await self._store.read(
                table.select().filter_by(host_id=NOWHERE, state="deleting")
            ):
                await registry.delete(row.id)
        owners = [schema.sandboxes, schema.snapshots, schema.templates, schema.volumes]
        is_of_a_thing = TABLE.c.owner.not_like("% %")
        is_orphan = sa.and_(
            is_of_a_thing, *(~sa.exists().where(it.c.id == TABLE.c.owner) for it in owners)
        )
        is_needed = sa.or_(
            *(
                sa.exists().where(image_owner("") + it.c.image_digest == TABLE.c.owner)
                for it in (*owners[:3], schema.images)
            )
        )
        is_spare = (
            TABLE.c.owner.startswith(image_owner(""))
            & ~is_needed
            & ~TABLE.c.about["is_built_in"].as_boolean()
        )
        is_left = TABLE.c.owner.startswith("fork ") | ~TABLE.c.is_whole
        has_waited = TABLE.c.created < time.time() - _UNCLAIMED
        await self._fleet.depot.holdings.drop(is_orphan | (has_waited & (is_spare | is_left)))
        await self._store.changes.prune()
        await self._fleet.depot.holdings.collect()
