"""Rows of one kind, such as snapshots: claimed by transaction, and found only in a team."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import json
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, TypeVar

import sqlalchemy as sa

from cloche.control import paging
from cloche.control.access import Caller
from cloche.control.ids import is_id, new_id
from cloche.control.lifecycle import ENTERED_FROM
from cloche.control.store import NOT_TAKEN, USUAL, Lock, Row, Store, StoreUnavailableError
from cloche.errors import (
    InvalidArgumentError,
    NameTakenError,
    NotFoundError,
    ServerUnavailableError,
)
from cloche.system.tasks import Tasks, all_settled

T = TypeVar("T")
Make = Callable[[list[str]], Awaitable[dict[str, object] | None]]
_POLL, _RETRY, _TRIES = 0.02, 1, 5


@dataclass(frozen=True)
class Kind:
    table: sa.Table
    noun: str
    id_prefix: str
    not_found: type[NotFoundError]
    made_state: str
    durable: bool


@dataclass(frozen=True)
class Request:
    """`content` is all that must be equal in a retry that bears the same key."""

    caller: Caller
    key: str | None
    content: object

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.content, sort_keys=True).encode()).hexdigest()


class Registry:
    never_made: ClassVar[dict[str, object]] = {}
    """Values for the row of one that goes because it could not be made."""
    _at_any_move: ClassVar[dict[str, object]] = {}
    _lock: ClassVar[Lock] = USUAL

    def __init__(
        self, store: Store, kind: Kind, host_id: str, free: Callable[[str], Awaitable[None]]
    ) -> None:
        self._store, self._kind, self._host_id, self._free = store, kind, host_id, free
        self.table = table = kind.table
        in_team = sa.select(table).where(table.c.team_id == sa.bindparam("team"))
        self._by_id = in_team.where(table.c.id == sa.bindparam("value"))
        self._by_name = in_team.where(table.c.name == sa.bindparam("value"))
        self._by_key = in_team.where(table.c.request_key == sa.bindparam("value"))
        self._insert, self._moves = table.insert(), cache(self._move_to)
        # What this process made. It spares each command a trip to the store.
        self._made: dict[str, Row] = {}
        self._making: set[str] = set()
        self.tasks = Tasks()
        self.admit: Callable[[Caller], Awaitable[None]] = _anyone
        """Raises if the caller may have no more of this kind."""

    async def find(self, caller: Caller, reference: str) -> Row:
        """By id or name. This is the access check: another team's row does not exist."""
        query = self._by_id if is_id(reference, self._kind.id_prefix) else self._by_name
        if reference.isascii():
            for row in await self._store.read(query, team=caller.team_id, value=reference):
                if _is_seen(row, caller):
                    return row
        why = "" if caller.sandbox_id else await self._why_gone(caller, reference)
        raise self._kind.not_found(f"there is no {self._kind.noun} {reference!r}{why}")

    async def find_made(self, caller: Caller, reference: str) -> Row:
        """Waits for one that is still being made."""
        if (known := self._made.get(reference)) and _is_seen(known, caller):
            return known
        while (row := await self.find(caller, reference)).state == "creating":
            await asyncio.sleep(_POLL)
        if row.state == "deleting":
            raise self._kind.not_found(f"{self._kind.noun} {reference!r} is being deleted")
        return row

    async def find_settled(self, caller: Caller, reference: str) -> Row:
        """As find_made(), but it gives one that is being deleted too."""
        row = await self.find(caller, reference)
        return await self.find_made(caller, row.id) if row.state == "creating" else row

    async def made_for(self, request: Request) -> Row | None:
        """What an earlier try of this request has made."""
        while request.key and (
            rows := await self._store.read(
                self._by_key, team=request.caller.team_id, value=request.key
            )
        ):
            if _checked(rows, request)[0].state not in ("creating", "deleting"):
                return rows[0]
            await asyncio.sleep(_POLL)
        return None

    def forget(self, row_id: str) -> None:
        """After its row was changed by other means."""
        self._made.pop(row_id, None)

    def remember(self, *rows: Row) -> None:
        self._made.update((row.id, row) for row in rows if self._is_ours_alone(row))

    def _is_ours_alone(self, row: Row) -> bool:
        """Whether no other server changes it."""
        return not self._store.is_shared

    @contextlib.contextmanager
    def making(self, ids: Sequence[str]) -> Iterator[None]:
        self._making.update(ids)
        try:
            yield
        finally:
            self._making.difference_update(ids)

    def is_making(self, row_id: str) -> bool:
        return row_id in self._making

    async def by_id(self, row_id: str) -> Row | None:
        """For the server itself: in any team."""
        return next(iter(await self._store.read(self.table.select().filter_by(id=row_id))), None)

    async def as_last_seen(self, row_id: str) -> Row:
        if row := self._made.get(row_id) or await self.by_id(row_id):
            return row
        raise self._kind.not_found(f"there is no {self._kind.noun} {row_id!r}")

    async def once_made(self, row_id: str) -> None:
        while row_id in self._making:
            await asyncio.sleep(_POLL)

    async def page(
        self,
        caller: Caller,
        after: str | None,
        limit: int,
        *conditions: sa.ColumnElement[bool],
        newest_first: bool = False,
    ) -> tuple[list[Row], str | None]:
        if after and not is_id(after, self._kind.id_prefix):
            raise InvalidArgumentError("the cursor is not from this list")
        ids = self.table.c.id
        query = sa.select(self.table).where(self.table.c.team_id == caller.team_id, *conditions)
        # Given a range of ids, SQLite scans it, however few rows the other conditions name.
        query = query.where(ids < after if newest_first else ids > after) if after else query
        rows = await self._store.read(
            query.order_by(ids.desc() if newest_first else ids).limit(limit + 1)
        )
        return paging.cut(rows, limit, lambda row: row.id)

    async def all(self, caller: Caller) -> list[Row]:
        """The team's, the oldest first."""
        query = sa.select(self.table).filter_by(team_id=caller.team_id)
        return await self._store.read(query.order_by(self.table.c.id))

    async def on_this_host(self) -> list[Row]:
        return await self._store.read(
            sa.select(self.table).where(self.table.c.host_id == self._host_id)
        )

    async def sweep(self) -> list[Row]:
        """Removes those that the last server left half made or half deleted. Gives the rest."""
        rows = await self.on_this_host()
        for row in rows:
            if row.state in ("creating", "deleting"):
                await self.delete(row.id, **(self.never_made if row.state == "creating" else {}))
        return [row for row in rows if row.state not in ("creating", "deleting")]

    async def create(
        self,
        request: Request,
        values: dict[str, object],
        make: Make | None = None,
        count: int = 1,
    ) -> list[Row]:
        """Claim rows, then make what they stand for, which may give more values for them.

        This goes on to its end even if the client leaves, so that a retry finds the result.
        """
        return await self.tasks.finish(self._create(request, values, make, count))

    async def _create(
        self,
        request: Request,
        values: dict[str, object],
        make: Make | None,
        count: int,
    ) -> list[Row]:
        if is_id(str(values.get("name")), self._kind.id_prefix):
            raise InvalidArgumentError(f"the name {values['name']!r} has the form of an id")
        ids = sorted(new_id(self._kind.id_prefix) for _ in range(count))
        with self.making(ids):
            while earlier := await self._claimed(request, values, ids):
                if all(row.state not in ("creating", "deleting") for row in earlier):
                    return earlier
                await asyncio.sleep(_POLL)
            request.caller.touch(*ids)
            try:
                await self.admit(request.caller)
                more = (await make(ids) if make else None) or {}
                if len(rows := await self.move(ids, self._kind.made_state, False, **more)) < count:
                    message = f"the {self._kind.noun}'s host was lost while it was being made"
                    raise ServerUnavailableError(message, "Try again.")
            except BaseException:
                await asyncio.shield(all_settled(self._remove(it, self.never_made) for it in ids))
                raise
        self.remember(*rows)
        return rows

    async def _claimed(
        self, request: Request, values: dict[str, object], ids: list[str]
    ) -> list[Row]:
        """If another server takes the name or the key at the same instant, the next try says so."""
        for _ in range(_TRIES):
            try:
                return await self._write(lambda c: self._claim(c, request, values, ids))
            except sa.exc.IntegrityError:
                continue
            except StoreUnavailableError:
                for each in ids:
                    self.tasks.spawn(self._remove_row_later(each, self.never_made))
                raise
        raise ServerUnavailableError(
            f"the {self._kind.noun}'s name or team is changing", "Try again."
        )

    def _claim(
        self, connection: sa.Connection, request: Request, values: dict[str, object], ids: list[str]
    ) -> list[Row]:
        """Returns the rows of an earlier try, if there was one."""
        team, digest = request.caller.team_id, request.digest()
        if request.key and (
            rows := connection.execute(self._by_key, {"team": team, "value": request.key}).all()
        ):
            return _checked(rows, request)
        name = values.get("name")
        if name and connection.execute(self._by_name, {"team": team, "value": name}).first():
            raise NameTakenError(f"there is already a {self._kind.noun} named {name!r}")
        shared = {"team_id": team, "host_id": self._host_id, "created": time.time(), **values}
        shared["key_id"] = request.caller.key_id
        shared |= {"state": "creating", "request_key": request.key, "request_hash": digest}
        fresh = [shared | {"id": each, "request_index": index} for index, each in enumerate(ids)]
        connection.execute(self._insert, fresh)
        self._on_new_state(connection, fresh)
        return []

    async def move(
        self, ids: Sequence[str], state: str, durable: bool, /, **values: object
    ) -> list[Row]:
        """Returns the rows that moved. Those whose state does not allow it are left as they are."""
        given = {**self._at_any_move, **values, "state": state, "which": list(ids)}

        def move(connection: sa.Connection) -> Sequence[Row]:
            if rows := connection.execute(self._moves(state), given).all():
                self._on_new_state(connection, [row._mapping for row in rows])
            return rows

        return self._noted(await self._write(move, durable or None))

    def _move_to(self, state: str) -> sa.Executable:
        """Made once: to build a statement takes as long as to run it."""
        columns = self.table.c
        allowed: sa.ColumnElement[bool] = columns.state.in_(ENTERED_FROM[self.table.name][state])
        if state != "deleting":
            # Or a host that was cut off could speak for what has gone on elsewhere.
            allowed &= (columns.host_id == self._host_id) | (columns.state == "creating")
        which = columns.id.in_(sa.bindparam("which", expanding=True))
        return self.table.update().where(which, allowed).returning(self.table)

    async def update(self, row_id: str, durable: bool = True, **values: object) -> list[Row]:
        change = self.table.update().where(self.table.c.id == row_id).values(values)

        def update(connection: sa.Connection) -> Sequence[Row]:
            for row in (rows := connection.execute(change.returning(self.table)).all()):
                self._on_update(connection, row, values)
            return rows

        return self._noted(await self._write(update, durable))

    def _noted(self, rows: Sequence[Row]) -> list[Row]:
        self._made.update((row.id, row) for row in rows if row.id in self._made)
        return sorted(rows, key=lambda row: row.id)

    async def delete(self, row_id: str, **values: object) -> None:
        await self.tasks.finish(self._remove(row_id, values))

    async def _remove(self, row_id: str, values: Mapping[str, object]) -> None:
        self.forget(row_id)
        # Deleting is how a full disk is mended, so it must not need room first.
        with contextlib.suppress(*NOT_TAKEN):
            await self.move([row_id], "deleting", False, **values)
        try:
            await self._free(row_id)
            await self._remove_row(row_id, values)
        except NOT_TAKEN:
            self.tasks.spawn(self._remove_row_later(row_id, values))
            raise

    async def _remove_row_later(self, row_id: str, values: Mapping[str, object]) -> None:
        while True:
            await asyncio.sleep(_RETRY)
            with contextlib.suppress(*NOT_TAKEN):
                await self._free(row_id)
                return await self._remove_row(row_id, values)

    async def _remove_row(self, row_id: str, values: Mapping[str, object]) -> None:
        removal = self.table.delete().where(self.table.c.id == row_id).returning(self.table)

        def remove(connection: sa.Connection) -> None:
            for row in connection.execute(removal).all():
                self._on_new_state(connection, [{**row._mapping, **values, "state": "deleted"}])

        await self._write(remove)

    async def _write(self, work: Callable[[sa.Connection], T], durable: bool | None = None) -> T:
        try:
            is_durable = self._kind.durable if durable is None else durable
            return await self._store.write(work, durable=is_durable, lock=self._lock)
        finally:
            self._after_write()

    def _on_new_state(self, connection: sa.Connection, rows: Sequence[Mapping[Any, Any]]) -> None:
        """This and the next three are for a kind that keeps more than its rows."""

    def _on_update(self, connection: sa.Connection, row: Row, values: Mapping[str, object]) -> None:
        pass

    def _after_write(self) -> None:
        pass

    async def _why_gone(self, caller: Caller, reference: str) -> str:
        return ""


async def _anyone(caller: Caller) -> None:
    pass


def _is_seen(row: Row, caller: Caller) -> bool:
    if is_seen := row.team_id == caller.team_id and caller.sandbox_id in (None, row.id):
        caller.touch(row.id)
    return bool(is_seen)


def _checked(earlier: Sequence[Row], request: Request) -> list[Row]:
    if earlier[0].request_hash != request.digest():
        raise InvalidArgumentError("this Idempotency-Key was used for another request")
    return sorted(earlier, key=lambda row: row.request_index)
