"""Acts on rows whose `expires_at` has come. Deadlines are in the store, and outlive the server."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable

import sqlalchemy as sa

from cloche.control.store import Row, Store, StoreUnavailableError
from cloche.errors import ClocheError
from cloche.system.tasks import Tasks

# The loop's clock stands still while a laptop sleeps, and takes no notice if the date is set.
_LONGEST_SLEEP, _RETRY, _AT_ONCE = 60, 10, 8
log = logging.getLogger(__name__)


class Deadlines:
    """`expire` must delete the row, or clear its deadline. `ours` picks this server's rows."""

    def __init__(
        self,
        store: Store,
        table: sa.Table,
        expire: Callable[[Row], Awaitable[None]],
        ours: Callable[[], sa.ColumnElement[bool]],
    ) -> None:
        self._ours = ours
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
        while True:
            self._changed.clear()
            try:
                following = await self._start_what_is_due()
            except StoreUnavailableError:
                following = time.time() + 1
            patience = following and min(following - time.time(), _LONGEST_SLEEP)
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._changed.wait(), patience)

    async def _start_what_is_due(self) -> float | None:
        """Returns when the next is."""
        columns, now = self._table.c, time.time()
        due = sa.select(columns.id, columns.team_id).where(columns.expires_at <= now, self._ours())
        for key, team in await self._store.read(due):
            if key not in self._under_way:
                self._under_way.add(key)
                self._tasks.spawn(self._act(key, team))
        upcoming = sa.select(sa.func.min(columns.expires_at)).where(columns.expires_at > now)
        following: float | None = (await self._store.read(upcoming.where(self._ours())))[0][0]
        return following

    async def _act(self, key: str, team: str) -> None:
        columns = self._table.c
        try:
            is_this = (columns.id == key) & self._ours()
            while await self._try(team, is_this & (columns.expires_at <= time.time())):
                pass
        except StoreUnavailableError:
            self.review()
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
