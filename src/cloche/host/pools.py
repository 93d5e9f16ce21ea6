"""Which guests are restored ahead of demand."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from cloche.config import PoolSettings
from cloche.host.boots import Boots
from cloche.host.capacity import Capacity
from cloche.host.factory import Factory
from cloche.host.guest import Guest
from cloche.host.makeup import Makeup
from cloche.host.pool import Pool
from cloche.host.records import PROCESSES
from cloche.host.snapshots import Snapshots
from cloche.system.tasks import Tasks, all_settled


class Pools:
    """For the default image on each engine, for the images last used, and for templates."""

    def __init__(
        self,
        settings: PoolSettings,
        factory: Factory,
        boots: Boots,
        snapshots: Snapshots,
        capacity: Capacity,
    ) -> None:
        self._settings, self._factory, self._capacity = settings, factory, capacity
        self._boots, self._snapshots = boots, snapshots
        self._usual: dict[Makeup, Pool] = {}
        self._recent: dict[Makeup, Pool] = {}
        self._saved: dict[str, Pool] = {}
        self._tasks = Tasks()

    def ready_by_engine(self) -> dict[str, int]:
        return {makeup.engine: len(pool) for makeup, pool in self._usual.items()}

    def _all(self) -> list[Pool]:
        return [*self._usual.values(), *self._recent.values(), *self._saved.values()]

    def is_filling(self) -> bool:
        return any(len(pool) < pool.size for pool in self._all())

    def ready_from(self, key: str) -> int:
        return len(self._saved.get(key, ()))

    def saved_sizes(self) -> dict[str, int]:
        return {key: pool.size for key, pool in self._saved.items()}

    def keep_usual(self, makeup: Makeup) -> None:
        if makeup not in self._usual:
            self._usual[makeup] = self._of_boots(makeup)

    def keep_recent(self, makeup: Makeup) -> None:
        if self._settings.size and self._settings.images:
            pool = self._recent.pop(makeup) if makeup in self._recent else self._of_boots(makeup)
            self._recent[makeup] = pool
            if len(self._recent) > self._settings.images:
                self._tasks.spawn(self._recent.pop(next(iter(self._recent))).close())

    def _of_boots(self, makeup: Makeup) -> Pool:
        async def restore() -> tuple[Guest, Sequence[str]]:
            self._capacity.check_room()
            if makeup not in self._usual:
                self._capacity.check_plenty()
            return await self._boots.restore(makeup), ()

        return Pool(restore, self._settings.size, self._factory.max_tasks)

    async def keep_saved(self, key: str, size: int) -> None:
        """Of a snapshot's memory. With a size of 0, none are left when this returns."""
        old = self._saved.pop(key, None)
        if size:
            self._saved[key] = Pool(partial(self._restore, key), size, self._factory.max_tasks)
        if old is not None:
            await old.close()

    async def _restore(self, key: str) -> tuple[Guest, Sequence[str]]:
        self._capacity.check_plenty()
        async with self._snapshots.memory_of(key) as (manifest, memory):
            records = (self._snapshots.folder(key) / PROCESSES).glob("*.json")
            return await self.restore(manifest.makeup, memory), [path.stem for path in records]

    def check_room(self, count: int, makeup: Makeup, memory: Path) -> None:
        """For clones of this checkpoint."""
        saved_mib = self._factory.roster[makeup.isolation].bytes_to_restore(memory) >> 20
        self._capacity.check_room(count, min(saved_mib, makeup.size.memory_mib))

    async def restore(self, makeup: Makeup, memory: Path) -> Guest:
        self.check_room(1, makeup, memory)
        return await self._factory.restore(makeup, memory)

    async def fresh(self, makeup: Makeup) -> Guest:
        pool = self._usual.get(makeup) or self._recent.get(makeup)
        return (pool.take() if pool else None) or await self._boots.restore(makeup)

    async def saved(self, key: str, makeup: Makeup, memory: Path) -> Guest:
        pool = self._saved.get(key)
        return (pool.take() if pool else None) or await self.restore(makeup, memory)

    async def forget(self, image: str) -> None:
        gone = [self._recent.pop(each) for each in list(self._recent) if each.image == image]
        await all_settled(pool.close() for pool in gone)
        await self._boots.forget(image)

    async def close(self) -> None:
        await all_settled([self._tasks.drain(10), *(pool.close() for pool in self._all())])
