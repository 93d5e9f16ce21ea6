"""Usage and its cost in the store, added up by day and by hour as it is written."""

from __future__ import annotations

import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import sqlalchemy as sa

from cloche.config.sharing import RateCard
from cloche.control import paging, schema
from cloche.control.books.owners import Owner
from cloche.control.ids import new_id
from cloche.control.store import Lock, Row, Store, insert_of
from cloche.errors import InvalidArgumentError

HOUR, DAY = 3600, 86_400
BY_THE_HOUR = ("team", "key")
_TABLE, _SUMMED, _HOURS_A_MONTH, _BATCH = schema.usage, schema.AMOUNTS_AND_COST, 730, 5000
_FEW = 10_000
_INDEXED_BYTES = 2000
"""Of a tag's value. PostgreSQL refuses an index entry of more than 2704 bytes."""
_KEY = ("span", "dimension", "team_id", "value", "start")
POSTING = Lock("usage")


@cache
def _addition(insert: Any) -> sa.Executable:
    new = insert(_TABLE)
    sums = {name: _TABLE.c[name] + new.excluded[name] for name in _SUMMED}
    sums["name"] = sa.func.coalesce(new.excluded.name, _TABLE.c.name)
    return cast(sa.Executable, new.on_conflict_do_update(index_elements=_KEY, set_=sums))


def _indexed(value: Any) -> str:
    return str(value).encode()[:_INDEXED_BYTES].decode(errors="ignore")


class Postings:
    """What one transaction adds. Its cost is by the rates of now, so new rates change no past."""

    def __init__(self, rates: RateCard, name_of: Callable[[str], str | None]) -> None:
        self._name_of = name_of
        self._prices = {
            "cpu_seconds": rates.cpu_hour / HOUR,
            "running_seconds": rates.running_hour / HOUR,
            "memory_gib_hours": rates.memory_gib_hour,
            "storage_gib_hours": rates.storage_gib_month / _HOURS_A_MONTH,
            "bytes_in": rates.gb_in / 1e9,
            "bytes_out": rates.gb_out / 1e9,
        }
        self._sums: dict[tuple[object, ...], Counter[str]] = defaultdict(Counter)

    def add(self, owner: Owner, sandbox_id: str | None, moment: float, **used: float) -> None:
        used["cost"] = sum(self._prices[name] * amount for name, amount in used.items())
        holders = zip(BY_THE_HOUR, (owner.team_id, owner.key_id or "operator"), strict=True)
        places = [(s, d, v, self._name_of(v)) for d, v in holders for s in (HOUR, DAY)]
        if sandbox_id:
            places += [(DAY, "sandbox", sandbox_id, owner.name)]
            places += [(DAY, f"tag:{key}", value, None) for key, value in owner.tags.items()]
        for span, dimension, value, name in places:
            start = int(moment // span * span)
            self._sums[span, dimension, owner.team_id, value, start, name].update(used)

    def write(self, connection: sa.Connection) -> None:
        nothing = dict.fromkeys(_SUMMED, 0)
        places = (
            (dict(zip((*_KEY, "name"), at, strict=True)), sums) for at, sums in self._sums.items()
        )
        if rows := [nothing | place | sums for place, sums in places]:
            if connection.dialect.name == "postgresql":
                rows = [row | {"value": _indexed(row["value"])} for row in rows]
            connection.execute(_addition(insert_of(connection)), rows)


@dataclass(frozen=True)
class Question:
    """With no `team_id` it is about all teams. With an `interval`, there is a row for each."""

    team_id: str | None
    by: str
    of: str | None
    interval: int | None
    since: float
    until: float


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def page(
        self, asked: Question, cursor: str | None, limit: int
    ) -> tuple[list[Row], str | None]:
        """In falling order of group and time, which for ids is the newest first."""
        columns, span = _TABLE.c, asked.interval or DAY
        if span == HOUR and asked.by not in BY_THE_HOUR:
            raise InvalidArgumentError(
                "only teams and keys are counted by the hour", "Ask by the day."
            )
        order = [columns.value] if asked.team_id else [columns.team_id, columns.value]
        order += [columns.start] * bool(asked.interval)
        sums = (sa.func.sum(columns[name]).label(name) for name in _SUMMED)
        query = sa.select(*order, sa.func.max(columns.name).label("name"), *sums)
        # "+ 0" keeps SQLite off an index. By time, it must read and sort all that is in the range.
        # By group it can stop at the page's end, but passes over all that is of other times.
        is_few = await self._has_few(asked, span)
        start = columns.start if is_few else columns.start + 0
        spans = columns.span + 0 if is_few else columns.span
        query = query.where(spans == span, start > asked.since - span, start < asked.until)
        if asked.by == "sandbox":
            query = query.where(
                columns.value < new_id("sb", min(asked.until, time.time()) + 2 * DAY)
            )
        of = _indexed(asked.of) if asked.of and self._store.is_shared else asked.of
        equal = {"dimension": asked.by, "team_id": asked.team_id, "value": of}
        query = query.filter_by(**{name: it for name, it in equal.items() if it is not None})
        if cursor:
            query = query.where(
                sa.tuple_(*order) < sa.tuple_(*map(sa.literal, _place_in(cursor, order)))
            )
        query = query.group_by(*order).order_by(*(each.desc() for each in order))
        rows = await self._store.read(query.limit(limit + 1))
        return paging.cut(rows, limit, lambda row: json.dumps(row[: len(order)]).encode().hex())

    async def _has_few(self, asked: Question, span: int) -> bool:
        if not asked.team_id or asked.of is not None or asked.by in BY_THE_HOUR:
            return False
        start = _TABLE.c.start
        within = sa.select(start).where(start > asked.since - span, start < asked.until)
        return not await self._store.read(
            within.filter_by(team_id=asked.team_id).offset(_FEW).limit(1)
        )

    async def costs(self, holders: Mapping[str, str], since: float) -> dict[str, float]:
        """Of teams and keys, which are given by id with their team's."""
        columns = _TABLE.c
        query = sa.select(sa.func.sum(columns.cost)).where(
            columns.span == DAY, columns.start >= since
        )
        query = query.filter_by(**{name: sa.bindparam(name) for name in _KEY[1:4]})

        def read(connection: sa.Connection) -> dict[str, float]:
            def cost(key: str, team: str) -> float:
                place = {
                    "dimension": "team" if key == team else "key",
                    "team_id": team,
                    "value": key,
                }
                return connection.scalar(query, place) or 0

            return {key: cost(key, team) for key, team in holders.items()}

        return await self._store.write(read, lock=None) if holders else {}

    async def prune(self, team_id: str, before: float) -> None:
        key = [_TABLE.c[name] for name in _KEY]
        old = sa.select(*key).where(_TABLE.c.team_id == team_id, _TABLE.c.start < before - DAY)
        removal = _TABLE.delete().where(sa.tuple_(*key).in_(old.limit(_BATCH)))
        while await self._store.write(
            lambda connection: connection.execute(removal).rowcount, lock=POSTING
        ):
            pass


def _place_in(cursor: str, order: Sequence[sa.ColumnElement[Any]]) -> list[Any]:
    kinds = [each.type.python_type for each in order]
    try:
        place = json.loads(bytes.fromhex(cursor))
        is_sound = all(
            each.encode() + b"." if type(each) is str else 0 <= each < 2**62 for each in place
        )
        if is_sound and isinstance(place, list) and [*map(type, place)] == kinds:
            return place
    except (ValueError, TypeError, RecursionError):
        pass
    raise InvalidArgumentError("the cursor is not from this list")
