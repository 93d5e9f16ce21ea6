"""A server's right to run what the store says is its own.

There are two witnesses: its row, and an object in the bucket. Either renews the lease, so an outage
of one stops nothing. The steward revokes it in both, and then waits for it to run out.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import secrets
import sys
import time
from collections.abc import Awaitable, Callable

import sqlalchemy as sa

from cloche.config.fleet import FleetSettings, NodeSettings
from cloche.control.changes import KEPT_SECONDS
from cloche.control.fleet.buckets import Bucket
from cloche.control.fleet.directory import HOSTS, NOW, is_live
from cloche.control.fleet.reports import Report
from cloche.control.store import Row, Store, insert_of
from cloche.errors import ClocheError, EngineError
from cloche.host import warden
from cloche.host.host import Host
from cloche.system.programs import ProgramError, run_program
from cloche.system.tasks import Tasks, repeat

BY_NOMAD = "nomad"
_LONGEST_INTERVAL = 2
log = logging.getLogger(__name__)


def witness(host_id: str, token: str) -> str:
    return f"leases/{host_id}/{token}"


class Lease:
    report: Callable[[], Report]
    settle: Callable[[], Awaitable[None]]
    """Lets go of what has become another's. Only then do the machines go on."""

    def __init__(
        self,
        host: Host,
        store: Store,
        bucket: Bucket,
        host_id: str,
        fleet: FleetSettings,
        node: NodeSettings,
    ) -> None:
        self._host, self._store, self._bucket = host, store.lane("lease"), bucket
        self._id, self._fleet, self._node = host_id, fleet, node
        self.interval = min(fleet.lease_seconds / 8, _LONGEST_INTERVAL)
        self._token: str | None = None
        self._ends = warden.lease_ends(host.home)
        self._in_touch = warden.now()
        self._tasks = Tasks()
        self._beating: asyncio.Task[tuple[float, Row | None]] | None = None
        self.is_steward = False
        self.drained_by: str | None = None
        self.on_too_long_away: Callable[[], None] = lambda: None

    @property
    def is_held(self) -> bool:
        return self._ends > warden.now()

    async def open(self) -> None:
        # What was granted for a restart ends with it.
        self._set_end(min(self._ends, warden.now() + self._fleet.lease_seconds))
        await self._join(is_first=True)
        self._tasks.spawn(repeat(self._renew, self.interval))
        while warden.has_stopped_them(self._host.home):
            await asyncio.sleep(0.05)

    def _set_end(self, moment: float) -> None:
        self._ends = moment
        if self._node.role == "host":
            warden.set_lease(self._host.home, moment)

    async def _join(self, *, is_first: bool = False) -> None:
        """The object comes first, so that a steward who has seen the token can remove it."""
        self._token, token = None, secrets.token_hex(12)
        await asyncio.to_thread(self._bucket.put, witness(self._id, token), [b"1"])
        began, report = warden.now(), self._dumped_report()
        earlier = await self._store.write(lambda c: self._enter(c, token, report, is_first))
        await self.settle()
        self._token = token
        self._set_end(began + self._fleet.lease_seconds)
        await self._post_the_warden()
        if earlier:
            await asyncio.to_thread(self._bucket.delete, witness(self._id, earlier))

    def _dumped_report(self) -> object:
        return self.report().model_dump(mode="json")

    def _enter(
        self, connection: sa.Connection, token: str, report: object, is_first: bool
    ) -> str | None:
        """Returns the token that it had. An earlier machine of its name makes way."""
        name = self._node.name
        had = connection.execute(HOSTS.select().filter_by(id=self._id)).first()
        namesake = HOSTS.update().where(HOSTS.c.name == name, HOSTS.c.id != self._id)
        connection.execute(namesake.values(name=HOSTS.c.name + "." + HOSTS.c.id))
        drained_by = had.drained_by if had else None
        self.drained_by = None if is_first and drained_by == BY_NOMAD else drained_by
        values = {"name": name, "role": self._node.role, "state": "ready", "lease": token}
        more = {"seen": NOW, "excused": None, "report": report, "drained_by": self.drained_by}
        new = insert_of(connection)(HOSTS).values(
            {**values, **more, "id": self._id, "created": time.time()}
        )
        connection.execute(
            new.on_conflict_do_update(index_elements=["id"], set_={**values, **more})
        )
        return had.lease if had else None

    def _ours(self) -> sa.Update:
        return HOSTS.update().filter_by(id=self._id, lease=self._token, state="ready")

    async def _beat(self) -> tuple[float, Row | None]:
        live = sa.select(HOSTS.c.id).where(is_live(self._fleet.lease_seconds)).correlate(None)
        steward = (
            live.order_by(HOSTS.c.role.desc(), HOSTS.c.id.collate("C")).limit(1).scalar_subquery()
        )
        change = self._ours().values(seen=NOW, excused=None, report=self._dumped_report())
        began, change = warden.now(), change.returning(HOSTS.c.drained_by, steward.label("steward"))
        return began, await self._store.write(lambda c: c.execute(change).first(), lock=None)

    async def _renew(self) -> None:
        if not self._token:
            return await self._join()
        await self._post_the_warden()
        if not self._beating or self._beating.done():
            self._beating = self._tasks.attempt(self._beat())
        await asyncio.wait([self._beating], timeout=self.interval)
        if not self._beating.done() or self._beating.exception():
            self.is_steward = False
            return await self._ask_the_bucket()
        began, row = self._beating.result()
        if warden.now() - self._in_touch > KEPT_SECONDS / 2:
            self.on_too_long_away()
        self._in_touch, self.is_steward = began, bool(row and row.steward == self._id)
        if not row:
            log.warning("this server's lease was revoked, and it joins the fleet again")
            return await self._join()
        self.drained_by = row.drained_by
        return self._set_end(max(self._ends, began + self._fleet.lease_seconds))

    async def _ask_the_bucket(self) -> None:
        began = warden.now()
        if await asyncio.to_thread(self._bucket.glance, witness(self._id, self._token or "")):
            self._set_end(began + self._fleet.lease_seconds)

    async def _post_the_warden(self) -> None:
        home = self._host.home
        if self._node.role == "host" and not warden.is_on_watch(home):
            steps = [
                *self._host.roster.footprints.cgroup.steps_to_stay(),
                'exec "$@" >/dev/null 2>&1',
            ]
            argv = ["sh", "-c", " && ".join(steps), "sh", sys.executable, "-m", warden.__name__]
            try:
                await run_program([*argv, home.root], deadline=60)
            except ProgramError as error:
                raise error.explain(EngineError, "the warden did not start") from None

    async def start_draining(self, by: str) -> None:
        change = self._ours().values(drained_by=sa.func.coalesce(HOSTS.c.drained_by, by))
        await self._store.write(lambda connection: connection.execute(change), lock=None)
        self.drained_by = self.drained_by or by

    async def close(self) -> None:
        """A host's machines may go on for as long as a restart takes."""
        await self._tasks.drain(0)
        began, extra, self.is_steward = warden.now(), self._fleet.restart_seconds, False
        values = {"excused": extra, "seen": NOW} if self._node.role == "host" else {"state": "lost"}
        change = self._ours().values(values)
        with contextlib.suppress(ClocheError):
            if await self._store.write(lambda c: c.execute(change).rowcount, lock=None):
                self._set_end(began + extra + self._fleet.lease_seconds)
