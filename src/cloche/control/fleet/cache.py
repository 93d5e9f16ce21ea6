"""Bounds what a host has that the bucket has too. What was used longest ago goes first."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.fleet.depot import image_owner
from cloche.control.fleet.losses import BOXES, RESTS
from cloche.errors import ClocheError
from cloche.system.storage import share_of_disk
from cloche.system.threads import in_thread

if TYPE_CHECKING:
    from cloche.control.fleet.member import Member
    from cloche.control.plane import ControlPlane

_KEPT = (schema.snapshots, schema.templates, schema.volumes)


class Cache:
    """What is in use, or was within a lease's time, stays even over the bound."""

    def __init__(self, fleet: Member, plane: ControlPlane) -> None:
        self._fleet, self._plane, self._host = fleet, plane, plane.host
        self.size = 0

    def newest_first(self) -> list[str]:
        """After what is never evicted: pools, and the images that are built in."""
        used, host = self._fleet.depot.last_used, self._host
        kept = [*host.pools.saved_sizes(), *host.assets.images()]
        return list(dict.fromkeys([*kept, *sorted(used, key=lambda key: -used[key])]))

    async def free(self, key: str) -> None:
        """A snapshot's, a template's or a volume's."""
        self._fleet.depot.last_used.pop(key, None)
        await self._host.pools.keep_saved(key, 0)
        await self._host.snapshots.delete(key)
        await self._host.volumes.delete(key)

    async def _known(self, keys: list[str]) -> set[str]:
        found = set()
        for table in _KEPT if keys else ():
            query = sa.select(table.c.id).where(
                table.c.id == sa.any_(sa.literal(keys, sa.ARRAY(sa.String)))
            )
            found |= {row.id for row in await self._plane.store.read(query)}
        return found

    async def trim(self) -> None:
        home, store = self._host.home, self._plane.store
        saved = [each for top in (home.snapshots, home.volumes) for each in top.glob("*")]
        known = await self._known([each.name for each in saved])
        for gone in (each for each in saved if each.name not in known):
            await self.free(gone.name)
        ours = BOXES.host_id == self._fleet.host_id
        resting = await store.read(sa.select(BOXES.id).where(ours, RESTS, BOXES.is_stored))
        folders = [*saved, *home.images.glob("*"), *(home.sandboxes / row.id for row in resting)]
        found = await in_thread(lambda: {it: (share_of_disk(it), _made(it)) for it in folders})
        self.size, used = sum(size for size, _ in found.values()), self._fleet.depot.last_used
        settings = self._fleet.settings
        times = {it: max(used.get(it.name, 0), found[it][1]) for it in found}
        for folder in sorted(found, key=times.__getitem__):
            is_recent = (
                max(times[folder], used.get(folder.name, 0)) > time.time() - settings.lease_seconds
            )
            if self.size <= settings.cache_gib * 2**30:
                break
            with contextlib.suppress(ClocheError):
                if not is_recent and await self._evict(folder):
                    self.size -= found[folder][0]

    async def _evict(self, folder: Path) -> bool:
        host = self._host
        plane = self._plane
        key = folder.name
        holdings = self._fleet.depot.holdings
        if folder.parent == host.home.sandboxes:
            is_wanted = (
                plane.turns.is_busy(key) or plane.publishing.of(key) or host.sandbox(key).is_awake
            )
            if not is_wanted:
                await self._fleet.moves.send(key, None)
        elif folder.parent == host.home.images:
            needed = await self._images_in_use()
            if key not in needed and (
                await holdings.find(image_owner(key)) or key not in await plane.images.needed()
            ):
                self._fleet.depot.last_used.pop(key, None)
                if await host.shelf.keep_only({it.name for it in folder.parent.iterdir()} - {key}):
                    await host.pools.forget(key)
        elif await holdings.find(key):
            is_pooled = key in host.pools.saved_sizes()
            is_written = key in plane.volumes.being_written()
            if not (is_pooled or is_written or host.snapshots.is_in_use(key)):
                await self.free(key)
        return not folder.exists()

    async def _images_in_use(self) -> set[str]:
        tables = (schema.sandboxes, schema.templates)
        each = (
            sa.select(it.c.image_digest).filter_by(host_id=self._fleet.host_id) for it in tables
        )
        return {
            row[0] for row in await self._plane.store.read(sa.select(sa.union(*each).subquery()))
        }


def _made(folder: Path) -> float:
    with contextlib.suppress(OSError):
        return folder.stat().st_mtime
    return 0
