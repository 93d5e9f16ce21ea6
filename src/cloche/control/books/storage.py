"""Measures what each team and key has on the host's disk, or in a fleet's buckets."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.books.ledger import HOUR, POSTING, Postings
from cloche.control.books.marks import mark, set_mark
from cloche.control.books.owners import Owner
from cloche.control.depot import Depot
from cloche.control.store import Store
from cloche.host.host import Host
from cloche.system.storage import share_of_disk
from cloche.system.threads import in_thread

_FRESH, _MARK = 5, "storage"
_TABLES = (schema.sandboxes, schema.snapshots, schema.templates, schema.volumes, schema.images)


@dataclass(frozen=True)
class _Kept:
    owner: Owner
    sandbox_id: str | None
    created: float
    size: int = 0


class Storage:
    def __init__(
        self,
        store: Store,
        host: Host,
        depot: Depot,
        owners: dict[str, Owner],
        postings: Callable[[], Postings],
    ) -> None:
        self._store, self._host, self._owners, self._postings = store, host, owners, postings
        self._depot = depot
        self._known: dict[str, tuple[float, Counter[str | None]]] = {}

    async def _measure(self, **which: str) -> list[_Kept]:
        """An image counts once in a team, whatever names it has."""
        host, found = self._host, dict[object, tuple[_Kept, Callable[[], int]]]()
        stored = await self._depot.sizes()
        for table in _TABLES:
            is_image, is_sandbox = table is schema.images, table is schema.sandboxes
            names = ["id", "team_id", "key_id", "created", *["image_digest"] * is_image]
            names += ["name", "tags"] * is_sandbox
            for row in await self._store.read(sa.select(*table.c[tuple(names)]).filter_by(**which)):
                labels = (row.name, row.tags) if is_sandbox else ()
                owner = self._owners.get(row.id) or Owner(row.team_id, row.key_id, *labels)
                kept = _Kept(owner, row.id if is_sandbox else None, row.created)
                size, key = (
                    (host.shelf.size, row.image_digest) if is_image else (host.disk_bytes, row.id)
                )
                sized = partial(size, key) if stored is None else partial(int, stored.get(key, 0))
                found[row.team_id, key] = kept, sized
        uploads = host.library.uploads.folders()

        def is_asked_for(team: str) -> bool:
            return which.get("team_id") in (None, team)

        def measure() -> list[_Kept]:
            loose = host.library.cache.sizes()
            for team, folder in uploads:
                if is_asked_for(team):
                    loose[team] += share_of_disk(folder)
            teams = [_Kept(Owner(team, None), None, 0, size) for team, size in loose.items()]
            teams = [each for each in teams if is_asked_for(each.owner.team_id)]
            return [*teams, *(replace(kept, size=size()) for kept, size in found.values())]

        return await in_thread(measure)

    async def held(self, team_id: str, holder_id: str, doubt_from: float = float("inf")) -> int:
        """Bytes, as of a few seconds ago. An amount of `doubt_from` or more is measured again."""
        when, sums = self._known.get(team_id, (0, Counter()))
        if time.time() - when > _FRESH or sums[holder_id] >= doubt_from:
            when, sums = time.time(), Counter()
            for each in await self._measure(team_id=team_id):
                sums.update(dict.fromkeys(each.owner.holders, each.size))
            self._known[team_id] = when, sums
        return sums[holder_id]

    def forget(self, team_id: str) -> None:
        self._known.pop(team_id, None)

    async def post(self) -> None:
        """What is there now counts as there since the last look, or since it was made."""
        kept, now = await self._measure(), time.time()

        def write(connection: sa.Connection) -> None:
            last, postings = mark(connection, _MARK) or now, self._postings()
            for each in kept:
                hours = max(now - max(last, each.created), 0) / HOUR
                postings.add(
                    each.owner, each.sandbox_id, now, storage_gib_hours=each.size / 2**30 * hours
                )
            postings.write(connection)
            set_mark(connection, _MARK, max(now, last))

        await self._store.write(write, lock=POSTING)
