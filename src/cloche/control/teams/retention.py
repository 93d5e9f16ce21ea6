"""Removes what has been kept for as long as it was to be."""

from __future__ import annotations

import time
from collections.abc import Mapping

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.books.audit import NO_TEAM, Audit
from cloche.control.books.ledger import DAY, Ledger
from cloche.control.books.owners import Owner
from cloche.control.registry import Registry
from cloche.control.store import Store
from cloche.control.teams.roster import Teams
from cloche.control.teams.settings import Retention
from cloche.host.host import Host


class Sweeper:
    def __init__(
        self,
        store: Store,
        host: Host,
        teams: Teams,
        audit: Audit,
        ledger: Ledger,
        snapshots: Registry,
    ) -> None:
        self._store, self._host, self._teams = store, host, teams
        self._audit, self._ledger, self._snapshots = audit, ledger, snapshots

    async def sweep_all(self) -> None:
        """Teams that have been deleted too: each has an audit log."""
        names = sa.select(schema.marks.c.name).where(schema.marks.c.name.like("audit.tm%"))
        ever = {row.name.removeprefix("audit.") for row in await self._store.read(names)}
        for team_id in {NO_TEAM, *ever, *self._teams.by_id}:
            await self.sweep(team_id)

    async def sweep(self, team_id: str) -> None:
        """What is in the store."""
        team, usual, now = self._teams.by_id.get(team_id), self._host.config.retention, time.time()
        kept = team.retention if team else Retention()
        await self._audit.prune(team_id, kept.audit_days or usual.audit_days)
        await self._ledger.prune(team_id, now - DAY * (kept.usage_days or usual.usage_days))
        if kept.snapshot_days:
            table = schema.snapshots
            old = sa.select(table.c.id).where(table.c.created < now - DAY * kept.snapshot_days)
            for row in await self._store.read(old.filter_by(team_id=team_id, state="ready")):
                await self._snapshots.delete(row.id)
                self._audit.record(team_id, "snapshot_expired", actor="server", target=row.id)

    def sweep_output(self, owners: Mapping[str, Owner]) -> None:
        """Of this host's sandboxes."""
        for key, owner in owners.items():
            team = self._teams.by_id.get(owner.team_id)
            if team and (days := team.retention.output_days) and key in self._host.sandboxes:
                self._host.sandbox(key).journal.forget_ended(time.time() - DAY * days)
