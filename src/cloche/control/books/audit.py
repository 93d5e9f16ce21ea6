"""Who did what, from where, with what result. It holds no command, path or content."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field

from cloche.audit_chain import BEGINNING, Verification, Walk, hash_of
from cloche.control import schema
from cloche.control.books.marks import mark, set_mark
from cloche.control.books.spool import Item, Place, Spool
from cloche.control.store import Lock, Row, Store, insert_of
from cloche.control.teams.buckets import Buckets
from cloche.system.threads import in_thread

Outcome = Literal["ok", "refused", "failed"]
NO_TEAM = ""
_TABLE, _BATCH, _MAX_TEXT = schema.audit, 2000, 1000
_CHAINS = Lock("audit")
_RAREST_FIRST = ("target", "outcome", "actor", "operation")
# Refusals that cost their sender nothing, a minute: of one source, and of all.
_OF_ONE, _OF_ALL = 60, 600


class Entry(BaseModel):
    team_id: str = Field(description="Empty for a request that was no team's.")
    id: int = Field(description="Rises by one in each team.")
    time: float = Field(description="Seconds since 1970.")
    actor_id: str | None = Field(description="A key's, a token's or a session's.")
    actor: str | None = Field(description="Its name, a person's, `operator` or `server`.")
    address: str | None
    operation: str = Field(description="A route's operationId, or what else happened.")
    target: str | None
    detail: str | None
    outcome: Outcome
    status: int | None
    code: str | None = Field(description="An error's.")
    request_id: str | None
    previous: str
    hash: str


@dataclass
class _Ends:
    """Of a team's chain. It is signed, so that the store alone can't be made to tell another."""

    pruned: tuple[int, str] = (0, BEGINNING)
    last: tuple[int, str] = (0, BEGINNING)
    time: float = 0
    was_forged: bool = False


def _text(value: str) -> str:
    cut = value[:_MAX_TEXT]
    return (
        cut if cut.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in cut)
    )


class Audit:
    def __init__(self, store: Store, place: Place, sign: Callable[[bytes], str]) -> None:
        self._store, self._sign = store, sign
        self.spool = Spool(store, place, _CHAINS.name, self._fold)
        self._buckets, self._pruning = Buckets(), defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._left_out: dict[str, int] = {}

    def record(
        self,
        team_id: str,
        operation: str,
        outcome: Outcome = "ok",
        status: int | None = None,
        *,
        flood_of: str | None = None,
        **texts: str | None,
    ) -> None:
        """`flood_of` names the source of a refusal that anyone can have without end."""
        if flood_of is not None:
            if self._buckets.take({f"{team_id} {flood_of}": _OF_ONE, team_id: _OF_ALL}):
                self._left_out[team_id] = self._left_out.get(team_id, 0) + 1
                return
            self.note_floods(team_id)
        own = {"team_id": team_id, "time": round(time.time(), 6), "operation": operation}
        given = {name: _text(value) for name, value in texts.items() if value}
        self.spool.add(own | {"outcome": outcome, "status": status} | given)

    def note_floods(self, *teams: str) -> None:
        for team_id in teams or list(self._left_out):
            if count := self._left_out.pop(team_id, 0):
                self.record(
                    team_id, "refusals_left_out", "refused", actor="server", detail=str(count)
                )

    def _signature(self, team_id: str, ends: _Ends) -> str:
        return self._sign(repr((team_id, *ends.pruned, *ends.last, ends.was_forged)).encode())

    def _ends(self, connection: sa.Connection, team_id: str) -> _Ends:
        try:
            kept = mark(connection, f"audit.{team_id}")
            ends = _Ends(
                tuple(kept["pruned"]), tuple(kept["last"]), kept["time"], kept["was_forged"]
            )
            if kept["signature"] == self._signature(team_id, ends):
                return ends
        except (LookupError, TypeError, ValueError):
            pass
        newest = sa.select(_TABLE).filter_by(team_id=team_id).order_by(_TABLE.c.id.desc()).limit(1)
        row = connection.execute(newest).first()
        if row:
            return _Ends(last=(row.id, row.hash), was_forged=True)
        return _Ends(was_forged=kept is not None)

    def _keep(self, connection: sa.Connection, team_id: str, ends: _Ends) -> None:
        signed = vars(ends) | {"signature": self._signature(team_id, ends)}
        set_mark(connection, f"audit.{team_id}", signed)

    def _fold(self, connection: sa.Connection, items: list[Item]) -> None:
        chains = {key: self._ends(connection, key) for key in {each["team_id"] for each in items}}
        rows, blank = [], dict.fromkeys(_TABLE.c.keys())
        for item in items:
            ends = chains[item["team_id"]]
            # Times rise with ids, even if the clock is set back, so a time names a place.
            ends.time = max(ends.time, item["time"])
            row = (
                blank | item | {"id": ends.last[0] + 1, "previous": ends.last[1], "time": ends.time}
            )
            rows.append(row | {"hash": (digest := hash_of(row))})
            ends.last = ends.last[0] + 1, digest
        new = insert_of(connection)(_TABLE)
        replacing = new.on_conflict_do_update(index_elements=["team_id", "id"], set_=new.excluded)
        connection.execute(replacing, rows)
        for team_id, ends in chains.items():
            self._keep(connection, team_id, ends)

    async def _first_from(self, team_id: str, moment: float) -> int:
        query = sa.select(_TABLE.c.id).where(_TABLE.c.team_id == team_id, _TABLE.c.time >= moment)
        found = await self._store.read(query.order_by(_TABLE.c.time, _TABLE.c.id).limit(1))
        return found[0].id if found else 2**62

    async def matching(
        self,
        team_id: str,
        since: float | None = None,
        until: float | None = None,
        **equal: str | None,
    ) -> sa.Select[tuple[object, ...]]:
        await self.spool.flush()
        given = {name: value for name, value in equal.items() if value is not None}
        query = sa.select(_TABLE).filter_by(team_id=team_id)
        # Only the filter that is likely to match least is left fit for an index.
        by_rarity = sorted(given, key=lambda name: (given[name] == "ok", _RAREST_FIRST.index(name)))
        for place, name in enumerate(by_rarity):
            query = query.where((_TABLE.c[name] + "" if place else _TABLE.c[name]) == given[name])
        if since is not None:
            query = query.where(_TABLE.c.id >= await self._first_from(team_id, since))
        if until is not None:
            query = query.where(_TABLE.c.id < await self._first_from(team_id, until))
        return query

    async def newest(
        self, query: sa.Select[tuple[object, ...]], before: int | None, limit: int
    ) -> list[Row]:
        query = query if before is None else query.where(_TABLE.c.id < before)
        return await self._store.read(query.order_by(_TABLE.c.id.desc()).limit(limit))

    async def in_order(self, query: sa.Select[tuple[object, ...]]) -> AsyncGenerator[list[Row]]:
        after, ordered = -(2**62), query.order_by(_TABLE.c.id).limit(_BATCH)
        while rows := await self._store.read(ordered.where(_TABLE.c.id > after)):
            yield rows
            after = rows[-1].id

    async def verify(self, team_id: str, expect: str | None) -> Verification:
        async with self._pruning[team_id]:
            query = await self.matching(team_id)

            def look(connection: sa.Connection) -> tuple[_Ends, int]:
                highest = sa.select(sa.func.max(_TABLE.c.id)).filter_by(team_id=team_id)
                return self._ends(connection, team_id), connection.scalar(highest) or 0

            ends, highest = await self._store.write(look, lock=_CHAINS)
            walk = Walk(expect, ends.pruned)

            async for rows in self.in_order(query.where(_TABLE.c.id <= highest)):
                await in_thread(partial(_walk_over, walk, rows))
        if ends.was_forged:
            walk.result.fail("the record of the chain's ends was changed, or the server's key was")
        elif walk.last != ends.last:
            walk.result.fail(f"the chain should end with entry {ends.last[0]}, and does not")
        return walk.end()

    async def prune(self, team_id: str, days: float) -> None:
        """Only what is sound goes, or a forged time could have any entry removed."""
        before, last = time.time() - days * 86_400, None

        def remove(connection: sa.Connection) -> int | None:
            ends, ours = self._ends(connection, team_id), _TABLE.c.team_id == team_id
            walk = Walk(None, ends.pruned)
            oldest = sa.select(_TABLE).where(ours).order_by(_TABLE.c.id)
            with connection.execute(oldest.limit(_BATCH)) as rows:
                for row in itertools.takewhile(lambda each: each.time < before, rows):
                    walk.take(row._asdict())
            if not (walk.last and walk.result.entries and walk.result.ok):
                return None
            connection.execute(_TABLE.delete().where(ours, _TABLE.c.id <= walk.last[0]))
            self._keep(connection, team_id, replace(ends, pruned=walk.last))
            return walk.last[0]

        async with self._pruning[team_id]:
            while reached := await self._store.write(remove, lock=_CHAINS):
                last = reached
        if last:
            detail = f"up to entry {last}, after {days:g} days"
            self.record(team_id, "audit_pruned", actor="server", detail=detail)


def _walk_over(walk: Walk, rows: list[Row]) -> None:
    for row in rows:
        walk.take(row._asdict())
