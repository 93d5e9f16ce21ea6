"""Named sandboxes' records, and whose turn it is to change each."""

from __future__ import annotations

import asyncio
import weakref
from typing import Generic, TypeVar

from cloche.api.vercel.records import SANDBOXES, Named
from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.plane import ControlPlane
from cloche.control.store import Row
from cloche.errors import SandboxNotFoundError

T = TypeVar("T")
_REMEMBERED = 1000


class Departed(Generic[T]):
    """What was deleted last, until the server stops. Clients ask about it as they clear up."""

    def __init__(self) -> None:
        self._items: dict[tuple[str, str], T] = {}

    def add(self, caller: Caller, key: str, item: T) -> None:
        self._items[caller.team_id, key] = item
        if len(self._items) > _REMEMBERED:
            del self._items[next(iter(self._items))]

    def get(self, caller: Caller, key: str) -> T | None:
        return self._items.get((caller.team_id, key))


class Names:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane, self._annexes = plane, plane.annexes
        self._turns = weakref.WeakValueDictionary[tuple[str, str], asyncio.Lock]()

    def turn(self, caller: Caller, name: str) -> asyncio.Lock:
        return self._turns.setdefault((caller.team_id, name), asyncio.Lock())

    async def get(self, caller: Caller, name: str) -> Named | None:
        document = await self._annexes.get(caller, SANDBOXES, name)
        return Named.model_validate(document) if document else None

    async def all(self, caller: Caller, **owners: str) -> list[Named]:
        rows = await self._annexes.where(caller, SANDBOXES, **owners)
        return [Named.model_validate(row.document) for row in rows]

    async def without_a_box(self, caller: Caller, made_before: float) -> list[Named]:
        columns = schema.annexes.c
        conditions = columns.sandbox_id.is_(None), columns.created < made_before
        rows = await self._annexes.where(caller, SANDBOXES, *conditions)
        return [Named.model_validate(row.document) for row in rows]

    async def save(self, caller: Caller, named: Named, *, durable: bool = True) -> None:
        owner = named.box.id if named.box.is_kept else None
        await self._annexes.put(
            caller, SANDBOXES, named.name, named.model_dump(), durable=durable, sandbox_id=owner
        )

    async def remove(self, caller: Caller, name: str) -> None:
        await self._annexes.remove(caller, SANDBOXES, name)

    async def row_of(self, caller: Caller, named: Named) -> Row | None:
        try:
            return await self._plane.sandboxes.find_made(caller, named.box.id)
        except SandboxNotFoundError:
            return None
