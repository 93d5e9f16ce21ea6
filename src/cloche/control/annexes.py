"""Documents that a front door keeps for a team: what its vendor has and Cloche has no column for.

A `kind` names the door and the document's format, such as "e2b.sandbox.1".
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import Any

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.store import Lock, Row, Store
from cloche.errors import NotFoundError

Document = dict[str, Any]
_TABLE = schema.annexes


class Annexes:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def get(self, caller: Caller, kind: str, key: str) -> Document | None:
        return (await self.get_all(caller, kind, [key])).get(key)

    async def get_all(self, caller: Caller, kind: str, keys: Iterable[str]) -> dict[str, Document]:
        rows = await self.where(caller, kind, _TABLE.c.key.in_([*filter(str.isprintable, keys)]))
        return {row.key: row.document for row in rows}

    async def where(
        self, caller: Caller, kind: str, *conditions: sa.ColumnElement[bool], **owners: str
    ) -> list[Row]:
        """In the order of their keys."""
        query = sa.select(_TABLE).filter_by(team_id=caller.team_id, kind=kind, **owners)
        return await self._store.read(query.where(*conditions).order_by(_TABLE.c.key))

    async def put(
        self,
        caller: Caller,
        kind: str,
        key: str,
        document: Document,
        *,
        durable: bool = True,
        **owners: str | None,
    ) -> None:
        """It goes when any of its `owners` does. They are named as in schema.ANNEXED."""
        await self.change(caller, kind, key, lambda _: document, durable=durable, **owners)

    async def change(
        self,
        caller: Caller,
        kind: str,
        key: str,
        change: Callable[[Document | None], Document],
        *,
        durable: bool = True,
        **owners: str | None,
    ) -> Document:
        """In one transaction, which `change` may refuse by raising. It runs in another thread."""
        place = {"team_id": caller.team_id, "kind": kind, "key": key}

        def write(connection: sa.Connection) -> Document:
            old = connection.scalar(sa.select(_TABLE.c.document).filter_by(**place))
            values = {"document": (new := change(old)), **owners}
            if old is None:
                connection.execute(_TABLE.insert(), place | values | {"created": time.time()})
            else:
                connection.execute(_TABLE.update().filter_by(**place), values)
            return new

        try:
            return await self._store.write(write, durable=durable, lock=Lock(f"annex {place}"))
        except sa.exc.IntegrityError:
            raise NotFoundError(
                f"{', '.join(map(str, owners.values()))} has been deleted"
            ) from None

    async def remove(self, caller: Caller, kind: str, key: str) -> None:
        removal = _TABLE.delete().filter_by(team_id=caller.team_id, kind=kind, key=key)
        await self._store.write(lambda connection: connection.execute(removal), durable=True)
