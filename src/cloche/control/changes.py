"""Tells the other servers of a store which of the things that they hold in memory have changed."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import sqlalchemy as sa

from cloche.control import schema

if TYPE_CHECKING:
    from cloche.control.store import Store

KEPT_SECONDS = 7 * 86_400
_TABLE = schema.changes
_AFTER = sa.select(_TABLE).where(_TABLE.c.id > sa.bindparam("last")).order_by(_TABLE.c.id)
Reload = Callable[[str], Awaitable[object]]


class Changes:
    """A server hears of its own too, so that all end with what was written last."""

    def __init__(self, store: Store) -> None:
        self._store, self._reading, self._as_of = store, asyncio.Lock(), 0.0
        self._reloads: dict[str, list[Reload]] = {}
        self.is_told = False
        """Whether there are others to tell."""
        self.last = 0

    def on(self, topic: str, reload: Reload) -> None:
        """Requests wait for it, so it does no more than read the store."""
        self._reloads.setdefault(topic, []).append(reload)

    def note(self, connection: sa.Connection, topic: str, *keys: str) -> None:
        """Precondition: the write holds the usual lock, which puts ids in the order of commits."""
        if self.is_told and keys:
            rows = [{"time": time.time(), "topic": topic, "key": key} for key in keys]
            connection.execute(_TABLE.insert(), rows)

    async def tell(self, topic: str, key: str) -> None:
        if self.is_told:
            await self._store.write(lambda connection: self.note(connection, topic, key))

    async def start(self) -> None:
        """Precondition: nothing has been read into memory yet."""
        self.last = (await self._store.read(sa.select(sa.func.max(_TABLE.c.id))))[0][0] or 0
        self.is_told = True

    async def catch_up(self) -> None:
        """With all that was committed before the call. Those who ask at once share a read."""
        asked = time.monotonic()
        async with self._reading:
            if self.is_told and self._as_of < asked:
                began = time.monotonic()
                for row in await self._store.lane("changes").read(_AFTER, last=self.last):
                    for reload in self._reloads.get(row.topic, ()):
                        await reload(row.key)
                    self.last = row.id
                self._as_of = began

    async def prune(self) -> None:
        """The latest stays, to tell how far the ids have come."""
        is_old = (_TABLE.c.time < time.time() - KEPT_SECONDS) & (_TABLE.c.id < self.last)
        await self._store.write(
            lambda connection: connection.execute(_TABLE.delete().where(is_old))
        )
