"""Spend limits: a warning, and then a pause. Nothing is ever deleted for them."""

from __future__ import annotations

import asyncio
import datetime
import logging

import sqlalchemy as sa

from cloche.control.books.audit import Audit
from cloche.control.books.ledger import Ledger
from cloche.control.books.marks import mark, set_mark
from cloche.control.books.owners import Owner
from cloche.control.store import Store
from cloche.control.teams.credentials import Credential
from cloche.control.teams.roster import Team
from cloche.errors import SpendLimitError

_WARNING = 0.8
log = logging.getLogger(__name__)


def start_of_month() -> float:
    now = datetime.datetime.now(datetime.timezone.utc)
    return datetime.datetime(now.year, now.month, 1, tzinfo=now.tzinfo).timestamp()


class Spending:
    def __init__(self, store: Store, ledger: Ledger, audit: Audit, currency: str) -> None:
        self._store, self._ledger, self._audit, self._currency = store, ledger, audit, currency
        self.warnings: dict[str, str] = {}
        self.stopped: dict[str, str] = {}
        """Both are by the id of a team or a key."""
        self._told: dict[str, object] = {}
        self._reviewing = asyncio.Lock()

    def check(self, owner: Owner) -> None:
        for each in owner.holders:
            if each in self.stopped:
                raise SpendLimitError(self.stopped[each])

    async def review(self, holders: list[Team | Credential]) -> None:
        async with self._reviewing:
            month, limited = start_of_month(), [h for h in holders if h.limits.spend is not None]
            teams = {h.id: h.id if isinstance(h, Team) else h.team_id for h in limited}
            costs, warnings = await self._ledger.costs(teams, month), {}
            news, stopped = [], dict[str, str]()
            for each in limited:
                most, cost = each.limits.spend or 0, costs[each.id]
                if cost >= most * (each.limits.spend_warning or _WARNING):
                    who = f"the {'team' if isinstance(each, Team) else 'key'} {each.name!r}"
                    share = (
                        "all"
                        if cost >= most
                        else f"over {each.limits.spend_warning or _WARNING:.0%}"
                    )
                    limit = f"{most:.12g} {self._currency} a month"
                    text = f"{who} has used {share} of its spend limit, {limit}"
                    warnings[each.id] = text
                    stopped |= {each.id: text} if cost >= most else {}
                    news.append((each.id, text, [month, most, cost >= most]))
            self.warnings, self.stopped = warnings, stopped
            for key, text, stage in news:
                await self._tell_once(teams[key], key, text, stage)

    async def _tell_once(self, team_id: str, key: str, text: str, stage: list[float]) -> None:
        def is_news(connection: sa.Connection) -> bool:
            told = mark(connection, f"spend.{key}")
            set_mark(connection, f"spend.{key}", stage)
            return bool(told != stage)

        if self._told.get(key) != stage and await self._store.write(is_news):
            log.warning("%s", text)
            operation = "spend_limit_reached" if key in self.stopped else "spend_warning"
            self._audit.record(team_id, operation, actor="server", target=key, detail=text)
        self._told[key] = stage
