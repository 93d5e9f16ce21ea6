"""Holds teams and keys to their limits on what runs and on what is stored."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator

from cloche.control.access import Caller
from cloche.control.books.owners import Owner
from cloche.control.books.spending import Spending
from cloche.control.books.storage import Storage
from cloche.control.teams.guard import Guard
from cloche.engines.interface import Size
from cloche.errors import QuotaError
from cloche.host.capacity import Capacity

_WORDS = {"running": "running sandboxes", "cpus": "CPUs", "memory_mib": "MiB of memory"}


def _amounts(sizes: Collection[Size]) -> dict[str, int]:
    cpus, memory = sum(each.cpus for each in sizes), sum(each.memory_mib for each in sizes)
    return {"running": len(sizes), "cpus": cpus, "memory_mib": memory}


class Quotas:
    """What runs is what the host has promised room to, so there is no count to keep right."""

    def __init__(
        self,
        guard: Guard,
        capacity: Capacity,
        owners: dict[str, Owner],
        spending: Spending,
        storage: Storage,
    ) -> None:
        self._guard, self._capacity, self._owners = guard, capacity, owners
        self._spending, self._storage = spending, storage
        self._starting: dict[str, Size] = {}

    def held(self, holder_id: str, but_for: Collection[str] = ()) -> dict[str, int]:
        sizes = self._capacity.promised | self._starting
        owners = ((key, self._owners.get(key)) for key in sizes if key not in but_for)
        return _amounts([sizes[key] for key, it in owners if it and holder_id in it.holders])

    def check(self, owner: Owner, ids: Collection[str], size: Size, *, alone: bool = False) -> None:
        """With `alone`, as if nothing else ran."""
        self._check(owner, [size] * len(ids), None if alone else ids)

    def _check(
        self, owner: Owner, sizes: Collection[Size], beside_all_but: Collection[str] | None
    ) -> None:
        self._spending.check(owner)
        asked, ids = _amounts(sizes), beside_all_but
        for key, (who, limits) in self._guard.limits_over(*owner.holders).items():
            bounds = {name: most for name in _WORDS if (most := getattr(limits, name)) is not None}
            held = self.held(key, ids) if bounds and ids is not None else _amounts([])
            for name, most in bounds.items():
                if held[name] + asked[name] > most:
                    message = f"{who} may have {most} {_WORDS[name]}, and this would make it"
                    hint = "Ask for less, or have the limit raised." if asked[name] > most else None
                    raise QuotaError(f"{message} {held[name] + asked[name]}", hint)

    @contextlib.contextmanager
    def starting(self, ids: Collection[str], size: Size) -> Iterator[None]:
        """For sandboxes of one owner, until the host has promised them room."""
        if owner := self._owners.get(next(iter(ids))):
            self.check(owner, ids, size)
        self._starting |= dict.fromkeys(ids, size)
        try:
            yield
        finally:
            for each in ids:
                self._starting.pop(each, None)

    def check_pool(self, caller: Caller, sizes: Collection[Size]) -> None:
        """All of a team's pools together may hold as much again as it may run."""
        self._check(Owner(caller.team_id, caller.key_id), sizes, None)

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
