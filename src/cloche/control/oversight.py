"""Puts together all that teams have: who they are, their limits, and the books kept on them."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.books.audit import Audit
from cloche.control.books.ledger import Ledger, Postings
from cloche.control.books.metering import Metering
from cloche.control.books.spending import Spending
from cloche.control.books.spool import Place
from cloche.control.books.storage import Storage
from cloche.control.store import NOT_TAKEN, Store
from cloche.control.surroundings import Surroundings
from cloche.control.teams.credentials import Credentials
from cloche.control.teams.guard import Guard
from cloche.control.teams.keys import Keys
from cloche.control.teams.logins import Logins
from cloche.control.teams.queue import Queue
from cloche.control.teams.quotas import Quotas
from cloche.control.teams.roster import Team, TeamOptions, Teams
from cloche.control.teams.sessions import Sessions
from cloche.control.vault import Vault
from cloche.errors import ClocheError
from cloche.host.host import Host
from cloche.system.tasks import Chore, Tasks, repeat, to_its_end

_SWEPT_EVERY, _SAVED_EVERY = 3600, 30
_REVOKED_KEPT = 32 * 86_400
log = logging.getLogger(__name__)


class Oversight:
    pause: Callable[[str, str], Awaitable[None]]
    """Takes a sandbox's id, and a reason."""

    def __init__(self, store: Store, host: Host, vault: Vault, fleet: Surroundings) -> None:
        self._store, self._host, self._fleet, config = store, host, fleet, host.config
        spool, self.owners = Place(host.home.spool, fleet.host_id), fleet.tally.owners
        self.teams, self.credentials = Teams(store), Credentials(store)
        self.guard, self.keys = Guard(self.teams, self.credentials), Keys(store, self.credentials)
        self.sessions = Sessions(self.teams, self.credentials, config.sso)
        self.logins = Logins(self.credentials, config.sso)
        self.audit, self.ledger = Audit(store, spool, vault.sign), Ledger(store)
        self.metering = Metering(store, spool, host, self.owners, self._postings)
        self.storage = Storage(store, host, fleet.depot, self.owners, self._postings)
        self.spending = Spending(store, self.ledger, self.audit, config.rates.currency)
        self.quotas = Quotas(self.guard, fleet.tally, self.spending, self.storage)
        self.queue, self._tasks, self._pausing = Queue(), Tasks(), set[str]()
        host.capacity.on_release = self.queue.review

    def _postings(self) -> Postings:
        return Postings(self._host.config.rates, self._name_of)

    def _name_of(self, key: str) -> str | None:
        found = self.teams.by_id.get(key) or self.credentials.by_id.get(key)
        return found.name if found else None

    async def open(self) -> None:
        sso = self._host.config.sso
        await self.teams.open({each.team for each in sso.groups} if sso else set())
        await self.credentials.open()
        await self.sessions.review()
        await self.audit.spool.open()
        await self.metering.spool.open()
        with contextlib.suppress(ClocheError):
            await self.review_limits()

    def start(self, sweep: Chore) -> None:
        """Precondition: the sandboxes have their owners."""
        settings = self._host.config.usage
        self._tasks.spawn(repeat(self._meter, settings.interval))
        self._tasks.spawn(repeat(self._post_storage, settings.storage_interval, most_busy=0.02))
        self._tasks.spawn(repeat(self._tidy, _SAVED_EVERY))
        self._tasks.spawn(repeat(sweep, _SWEPT_EVERY))

    async def bring_up_to_date(self, team_id: str | None = None) -> None:
        """One team's usage, or all."""
        running = ((key, self.owners.get(key)) for key in self.metering.history)
        ours = [key for key, owner in running if owner and owner.team_id == team_id]
        await self.metering.read(ours if team_id else None)
        await self.metering.spool.flush()

    async def _meter(self) -> None:
        await self.bring_up_to_date()
        await self.review_limits()

    async def _post_storage(self) -> None:
        if self._fleet.is_steward:
            await self.storage.post()

    async def review_limits(self) -> None:
        await self.spending.review([*self.teams.by_id.values(), *self.credentials.by_id.values()])
        self.queue.review()
        for key, sandbox in self._host.sandboxes.loaded.items() if self.spending.stopped else ():
            is_over = (
                owner := self.owners.get(key)
            ) and self.spending.stopped.keys() & owner.holders
            if is_over and sandbox.record.state == "running" and key not in self._pausing:
                self._pausing.add(key)
                self._tasks.spawn(self._pause(key))

    async def _pause(self, key: str) -> None:
        try:
            await self.pause(key, "spend_limit")
        except ClocheError as error:
            log.warning("%s is over its spend limit, and could not be paused: %s", key, error)
        finally:
            self._pausing.discard(key)

    async def _tidy(self) -> None:
        self.audit.note_floods()
        await self.credentials.save_last_use()
        if not self._fleet.is_steward:
            return
        everyone, long_ago = self.credentials.by_id.values(), time.time() - _REVOKED_KEPT
        await self.credentials.end(c for c in everyone if c.kind != "key" and not c.is_live)
        if old := [c for c in everyone if c.revoked_at and c.revoked_at < long_ago]:
            makers = await self._store.read(sa.select(schema.sandboxes.c.key_id).distinct())
            in_use = {row.key_id for row in makers}
            await self.credentials.end([c for c in old if c.id not in in_use], for_good=True)

    async def create_team(self, options: TeamOptions, key: str | None) -> Team:
        team = await self.teams.create(options, key)
        await self.review_limits()
        return team

    async def delete_team(self, reference: str) -> None:
        async def work() -> None:
            await self.teams.delete(team)
            await self.credentials.end(self.credentials.where(team_id=team.id), for_good=True)

        team = self.teams.find(reference)
        await to_its_end(work())

    async def retag(self, sandbox_id: str, tags: Mapping[str, str]) -> None:
        """What it has used until now stays under its old tags."""
        await self.metering.read([sandbox_id])
        if owner := self.owners.get(sandbox_id):
            self.owners[sandbox_id] = replace(owner, tags=tags)

    async def forget(self, sandbox_id: str) -> None:
        self.owners.pop(sandbox_id, None)
        with contextlib.suppress(*NOT_TAKEN):
            await self.credentials.end(self.credentials.where(sandbox_id=sandbox_id))

    def keeps_nothing_of(self, sandbox_id: str) -> bool:
        team = (
            self.teams.by_id.get(owner.team_id) if (owner := self.owners.get(sandbox_id)) else None
        )
        return bool(team and team.retention.zero)

    async def stop(self) -> None:
        await self.queue.close()
        await self._tasks.drain(0)

    async def close(self) -> None:
        with contextlib.suppress(ClocheError):
            await self._tidy()
        await self.metering.spool.close()
        await self.audit.spool.close()
