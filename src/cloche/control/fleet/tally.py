"""What teams and keys have running in a fleet: the rows that say so, or that have reserved room."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Collection

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.books.owners import Owner
from cloche.control.states import MOVED
from cloche.control.store import NOT_TAKEN, Lock, Store
from cloche.control.teams.tally import Check, SizesOf, Tally
from cloche.engines.interface import Size
from cloche.host.capacity import Capacity
from cloche.system.tasks import to_its_end

_BOXES = schema.sandboxes
_IS_ON_ITS_WAY = (_BOXES.c.state == "paused") & (_BOXES.c.state_reason == MOVED)
UNRESERVED = {"reserved_cpus": None, "reserved_mib": None}


def _running(
    connection: sa.Connection, but_for: Collection[str], holders: Collection[str]
) -> SizesOf:
    columns = _BOXES.c
    cpus = sa.func.coalesce(columns.reserved_cpus, columns.cpus)
    memory = sa.func.coalesce(columns.reserved_mib, columns.memory_mib)
    kinds = sa.select(columns.team_id, columns.key_id, cpus, memory, sa.func.count()).where(
        (columns.state == "running") | _IS_ON_ITS_WAY | columns.reserved_cpus.is_not(None),
        columns.team_id.in_(holders) | columns.key_id.in_(holders),
        columns.id.not_in(but_for),
    )
    rows = connection.execute(kinds.group_by(columns.team_id, columns.key_id, cpus, memory)).all()
    return lambda holder: [
        it for row in rows if holder in row[:2] for it in [Size(*row[2:4])] * row[4]
    ]


class SharedTally(Tally):
    """A reservation ends with the row's next change of state."""

    def __init__(self, capacity: Capacity, store: Store) -> None:
        super().__init__(capacity)
        self._store = store

    async def running(self, but_for: Collection[str], holders: Collection[str]) -> SizesOf:
        return await self._store.write(lambda c: _running(c, but_for, holders), lock=None)

    @contextlib.asynccontextmanager
    async def counting(
        self, owner: Owner, ids: Collection[str], size: Size, check: Check | None
    ) -> AsyncIterator[None]:
        change = _BOXES.update().where(_BOXES.c.id.in_(ids))

        def reserve(connection: sa.Connection) -> None:
            assert check
            check(_running(connection, ids, [*filter(None, owner.holders)]))
            connection.execute(change.values(reserved_cpus=size.cpus, reserved_mib=size.memory_mib))

        try:
            if check:
                await self._store.write(reserve, lock=Lock(f"room {owner.team_id}"))
            yield
        except BaseException:
            with contextlib.suppress(*NOT_TAKEN):
                if check:
                    undo = change.values(UNRESERVED)
                    await to_its_end(self._store.write(lambda c: c.execute(undo), lock=None))
            raise
