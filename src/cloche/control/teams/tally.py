"""What teams and keys have running: here, what the host has promised room to."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable, Collection

from cloche.control.books.owners import Owner
from cloche.engines.interface import Size
from cloche.host.capacity import Capacity

SizesOf = Callable[[str], list[Size]]
"""Takes the id of a team or a key."""
Check = Callable[[SizesOf], None]


class Tally:
    """So there is no count that a crash could leave wrong."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self.owners: dict[str, Owner] = {}
        """Of each of this host's sandboxes."""
        self._starting: dict[str, Size] = {}

    async def running(self, but_for: Collection[str], holders: Collection[str]) -> SizesOf:
        sizes = self._capacity.promised | self._starting
        owned = [(self.owners.get(key), it) for key, it in sizes.items() if key not in but_for]
        return lambda holder: [size for owner, size in owned if owner and holder in owner.holders]

    @contextlib.asynccontextmanager
    async def counting(
        self, owner: Owner, ids: Collection[str], size: Size, check: Check | None
    ) -> AsyncIterator[None]:
        """They count from the instant of the check. With no limits there is none."""
        if check:
            check(await self.running(ids, ()))
        self._starting |= dict.fromkeys(ids, size)
        try:
            yield
        finally:
            for each in ids:
                self._starting.pop(each, None)
