"""Sandboxes' rows, with what is written beside them: their events, and their tags for searching."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, ClassVar

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.events import RECORDING, Events
from cloche.control.registry import Kind, Registry
from cloche.control.store import Row, Store
from cloche.errors import SandboxNotFoundError

_TABLE, _TAGS = schema.sandboxes, schema.tags
_KIND = Kind(_TABLE, "sandbox", "sb", SandboxNotFoundError, "running", durable=False)


class SandboxRows(Registry):
    never_made: ClassVar[dict[str, object]] = {"state_reason": "create_failed"}
    _at_any_move: ClassVar[dict[str, object]] = {"reserved_cpus": None, "reserved_mib": None}
    _lock = RECORDING

    def __init__(
        self,
        store: Store,
        host_id: str,
        free: Callable[[str], Awaitable[None]],
        events: Events,
        keeps_nothing_of: Callable[[str], bool],
    ) -> None:
        super().__init__(store, _KIND, host_id, free)
        self._events, self._keeps_nothing_of = events, keeps_nothing_of

    def _is_ours_alone(self, row: Row) -> bool:
        return bool(row.host_id == self._host_id)

    async def reassign(self, *conditions: sa.ColumnElement[bool], **values: object) -> list[Row]:
        """Whichever host's they are. With a `state`, that is an event."""
        change = _TABLE.update().where(*conditions).values(values)
        change = change.values(self._at_any_move) if "state" in values else change

        def write(connection: sa.Connection) -> list[Row]:
            if (rows := list(connection.execute(change.returning(_TABLE)))) and "state" in values:
                self._on_new_state(connection, [row._mapping for row in rows])
            return rows

        for row in (rows := await self._write(write)):
            self.forget(row.id)
        return rows

    async def _remove(self, row_id: str, values: Mapping[str, object]) -> None:
        keeps_nothing = self._keeps_nothing_of(row_id)
        await super()._remove(row_id, values)
        if keeps_nothing:
            await self._store.forget_the_deleted()

    def _on_new_state(self, connection: sa.Connection, rows: Sequence[Mapping[Any, Any]]) -> None:
        self._events.record(connection, rows)
        if rows[0]["state"] == "creating":
            _add_tags(connection, rows)

    def _on_update(self, connection: sa.Connection, row: Row, values: Mapping[str, object]) -> None:
        if "tags" in values:
            connection.execute(_TAGS.delete().where(_TAGS.c.sandbox_id == row.id))
            _add_tags(connection, [row._mapping])

    def _after_write(self) -> None:
        self._events.announce()

    async def _why_gone(self, caller: Caller, reference: str) -> str:
        return await self._events.why_gone(caller.team_id, reference)

    async def search(
        self,
        caller: Caller,
        tags: Mapping[str, str],
        states: Sequence[str],
        after: str | None,
        limit: int,
        newest_first: bool = False,
    ) -> tuple[list[Row], str | None]:
        tagged = sa.select(_TAGS.c.sandbox_id)
        conditions = [
            _TABLE.c.id.in_(tagged.where(_TAGS.c.key == key, _TAGS.c.value == value))
            for key, value in tags.items()
        ]
        conditions += [_TABLE.c.state.in_(states)] if states else []
        return await self.page(caller, after, limit, *conditions, newest_first=newest_first)


def _add_tags(connection: sa.Connection, rows: Sequence[Mapping[Any, Any]]) -> None:
    pairs = ((row["id"], *pair) for row in rows for pair in row["tags"].items())
    if tags := [{"sandbox_id": each, "key": key, "value": value} for each, key, value in pairs]:
        connection.execute(_TAGS.insert(), tags)
