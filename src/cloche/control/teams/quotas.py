"""Holds teams and keys to their limits on what runs and on what is stored."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from contextlib import AbstractAsyncContextManager

from cloche.control.access import Caller
from cloche.control.books.owners import Owner
from cloche.control.books.spending import Spending
from cloche.control.books.storage import Storage
from cloche.control.teams.guard import Guard
from cloche.control.teams.tally import Check, SizesOf, Tally
from cloche.engines.interface import Size
from cloche.errors import QuotaError

_WORDS = {"running": "running sandboxes", "cpus": "CPUs", "memory_mib": "MiB of memory"}


def _amounts(sizes: Collection[Size]) -> dict[str, int]:
    cpus, memory = sum(each.cpus for each in sizes), sum(each.memory_mib for each in sizes)
    return {"running": len(sizes), "cpus": cpus, "memory_mib": memory}


class Quotas:
    def __init__(self, guard: Guard, tally: Tally, spending: Spending, storage: Storage) -> None:
        self._guard, self._tally = guard, tally
        self._spending, self._storage = spending, storage

    async def held(self, holder_id: str) -> dict[str, int]:
        return _amounts((await self._tally.running((), [holder_id]))(holder_id))

    def _check_for(self, owner: Owner, sizes: Collection[Size]) -> Check | None:
        """None if nothing limits them."""
        self._spending.check(owner)
        asked = _amounts(sizes)
        bounds = [
            (key, who, name, most)
            for key, (who, limits) in self._guard.limits_over(*owner.holders).items()
            for name in _WORDS
            if (most := getattr(limits, name)) is not None
        ]

        def check(sizes_of: SizesOf) -> None:
            for key, who, name, most in bounds:
                if (total := _amounts(sizes_of(key))[name] + asked[name]) > most:
                    message = f"{who} may have {most} {_WORDS[name]}, and this would make it"
                    hint = "Ask for less, or have the limit raised." if asked[name] > most else None
                    raise QuotaError(f"{message} {total}", hint)

        return check if bounds else None

    def check_alone(self, owner: Owner, sizes: Collection[Size]) -> None:
        """As if nothing else ran. So a team's pools may hold as much again as it may run."""
        if check := self._check_for(owner, sizes):
            check(lambda holder: [])

    async def check_now(self, owner: Owner, size: Size) -> None:
        """It holds no room."""
        if check := self._check_for(owner, [size]):
            check(await self._tally.running((), [*filter(None, owner.holders)]))

    def starting(self, ids: Collection[str], size: Size) -> AbstractAsyncContextManager[None]:
        """For sandboxes of the first one's owner, until they run."""
        if not (owner := self._tally.owners.get(next(iter(ids)))):
            return contextlib.nullcontext()
        return self._tally.counting(owner, ids, size, self._check_for(owner, [size] * len(ids)))

    def check_pool(self, caller: Caller, sizes: Collection[Size]) -> None:
        self.check_alone(Owner(caller.team_id, caller.key_id), sizes)

    async def check_storage(self, caller: Caller, *, adds_much: bool = True) -> None:
        """How much it will take is not known, so it is refused only once the limit is reached."""
        for key, (who, limits) in self._guard.limits_over(caller.team_id, caller.key_id).items():
            if (most := limits.storage_mib) is not None:
                held = await self._storage.held(caller.team_id, key, doubt_from=most << 20)
                if held >= most << 20:
                    message = f"{who} may store {most} MiB, and has {held >> 20}"
                    raise QuotaError(message, "Delete sandboxes, snapshots, volumes or images.")
        if adds_much:
            self._storage.forget(caller.team_id)
