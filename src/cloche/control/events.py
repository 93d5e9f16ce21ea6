"""Every change of a sandbox's state, written in the transaction that makes it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, Field

from cloche.control import schema
from cloche.control.ids import is_id
from cloche.control.lifecycle import EventState
from cloche.control.store import Lock, Store, StoreUnavailableError
from cloche.errors import InvalidArgumentError

_TABLE, _PAGE = schema.events, 1000
_INSERT = _TABLE.insert()
RECORDING = Lock("events", is_shared=True)
"""Held by each write that records some."""
_WHY_DELETED = {
    "lifetime": "its lifetime ran out",
    "abandoned": "it was a throwaway that no request had used for a while",
}


class Event(BaseModel, from_attributes=True):
    id: int = Field(description="Rises. Give the last one seen as `after`.")
    time: float = Field(description="Seconds since 1970.")
    sandbox_id: str
    name: str | None
    state: EventState
    reason: str


def _about(reference: str) -> sa.ColumnElement[bool]:
    column = _TABLE.c.sandbox_id if is_id(reference) else _TABLE.c.name
    return column == reference if reference.isascii() else sa.false()


class Events:
    def __init__(self, store: Store) -> None:
        self._store, self._news, self._settled = store, asyncio.Event(), 0
        self._heard = 0

    def record(self, connection: sa.Connection, rows: Sequence[Mapping[Any, Any]]) -> None:
        def event(row: Mapping[Any, Any]) -> dict[str, object]:
            own = {"time": time.time(), "sandbox_id": row["id"], "reason": row["state_reason"]}
            return own | {key: row.get(key) for key in ("team_id", "name", "state")}

        connection.execute(_INSERT, [event(row) for row in rows])

    def announce(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    async def latest(self) -> int:
        """No event with a lower id is still to come, though several servers write at once."""
        highest = sa.select(sa.func.max(_TABLE.c.id))
        found = (await self._store.read(highest))[0][0] or 0
        if self._store.is_shared and found > self._settled:
            await self._store.write(lambda connection: None, lock=Lock(RECORDING.name))
            self._settled = max(self._settled, found)
        return found

    async def check_cursor(self, after: int) -> None:
        oldest = (await self._store.read(sa.select(sa.func.min(_TABLE.c.id))))[0][0] or 0
        if 0 < after < oldest - 1:
            hint = "Start again from after=0, or raise lifecycle.keep_events_days."
            raise InvalidArgumentError(f"some events after {after} are no longer kept", hint)
        if after > await self.latest():
            raise InvalidArgumentError(f"there has been no event {after} on this server")

    async def page(
        self, team_id: str, after: int, sandbox: str | None, limit: int = _PAGE
    ) -> list[Event]:
        query = sa.select(_TABLE).where(_TABLE.c.team_id == team_id, _TABLE.c.id > after)
        query = query if sandbox is None else query.where(_about(sandbox))
        if self._store.is_shared:
            query = query.where(_TABLE.c.id <= await self.latest())
        rows = await self._store.read(query.order_by(_TABLE.c.id).limit(limit))
        return [Event.model_validate(row) for row in rows]

    async def follow(self, team_id: str, after: int, sandbox: str | None) -> AsyncGenerator[Event]:
        while True:
            news = self._news
            try:
                found = await self.page(team_id, after, sandbox)
            except StoreUnavailableError:
                await asyncio.sleep(1)
                continue
            for event in found:
                after = event.id
                yield event
            if not found:
                await news.wait()

    async def hear_of_others(self) -> None:
        """Wakes those who follow, if another server has recorded any."""
        if (found := await self.latest()) != self._heard:
            self._heard = found
            self.announce()

    async def why_gone(self, team_id: str, reference: str) -> str:
        """Words to add where a sandbox is not found, if nobody had asked for it to go."""
        query = sa.select(_TABLE.c.reason).where(_TABLE.c.team_id == team_id, _about(reference))
        last = await self._store.read(query.order_by(_TABLE.c.id.desc()).limit(1))
        why = _WHY_DELETED.get(last[0].reason) if last else None
        return f": it was deleted, as {why}" if why else ""

    async def prune(self, days: float) -> None:
        """The latest stays, to tell how far the ids have come."""
        is_old = _TABLE.c.time < time.time() - days * 86400
        removal = _TABLE.delete().where(is_old, _TABLE.c.id < await self.latest())
        await self._store.write(lambda connection: connection.execute(removal))
