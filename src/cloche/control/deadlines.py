"""Acts on rows whose `expires_at` has come. Deadlines are in the store, and outlive the server."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable

import sqlalchemy as sa

from cloche.control.store import Row, Store
from cloche.errors import ClocheError
from cloche.system.tasks import Tasks

# The loop's clock stands still while a laptop sleeps, and takes no notice if the date is set.
_LONGEST_SLEEP, _RETRY, _AT_ONCE = 60, 10, 8
log = logging.getLogger(__name__)


class Deadlines:
    """`expire` must delete the row, or clear its deadline."""

    def __init__(
        self, store: Store, table: sa.Table, expire: Callable[[Row], Awaitable[None]]
    ) -> None:
        self._store, self._table, self._expire = store, table, expire
        self._changed, self._tasks = asyncio.Event(), Tasks()
        self._under_way: set[str] = set()
        self._places = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(_AT_ONCE))
        """For each team, since a guest can make its own ending slow."""

    def start(self) -> None:
        self._tasks.spawn(self._watch())

    def review(self) -> None:
        self._changed.set()

    async def _watch(self) -> None:
        columns = self._table.c
        while True:
            self._changed.clear()
            is_due = columns.expires_at <= (now := time.time())
            due = await self._store.read(sa.select(columns.id, columns.team_id).where(is_due))
            for key, team in due:
                if key not in self._under_way:
                    self._under_way.add(key)
                    self._tasks.spawn(self._act(key, team))
            upcoming = sa.select(sa.func.min(columns.expires_at)).where(columns.expires_at > now)
            following = (await self._store.read(upcoming))[0][0]
            patience = following and min(following - time.time(), _LONGEST_SLEEP)
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._changed.wait(), patience)

    async def _act(self, key: str, team: str) -> None:
        columns = self._table.c
        try:
            while await self._try(team, (columns.id == key) & (columns.expires_at <= time.time())):
                pass
        finally:
            self._under_way.discard(key)

    async def _try(self, team: str, is_due: sa.ColumnElement[bool]) -> bool:
        """Returns whether to look again."""
        async with self._places[team]:
            if not (rows := await self._store.read(sa.select(self._table).where(is_due))):
                return False
            try:
                if is_settled := rows[0].state not in ("creating", "deleting"):
                    await self._expire(rows[0])
                    return True
            except ClocheError as error:
                log.warning("the time of %s is up, but: %s", rows[0].id, error)
        await asyncio.sleep(_RETRY if is_settled else 0.2)
        return True

    async def close(self) -> None:
        await self._tasks.drain(0)
