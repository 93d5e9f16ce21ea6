"""The one interface to a host. It knows sandboxes by id, and nothing of teams or names."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path

from cloche.config import Config, load_config
from cloche.engines.footprint import Footprints, MachineRecord
from cloche.engines.roster import BUILDER, Roster
from cloche.home import Home
from cloche.host.boots import Boots
from cloche.host.capacity import Capacity
from cloche.host.factory import Factory
from cloche.host.folders import Folders
from cloche.host.guest import Guest
from cloche.host.imaging.library import Library
from cloche.host.makeup import Makeup
from cloche.host.networks import ImageSources, furnish
from cloche.host.planner import Order, Planner
from cloche.host.pools import Pools
from cloche.host.readings import Reading
from cloche.host.records import MEMORY, PROCESSES, SandboxRecord
from cloche.host.resting import Resting
from cloche.host.sandbox import Sandbox
from cloche.host.sandboxes import Sandboxes
from cloche.host.saves import Manifest, Saves
from cloche.host.setup import Setup
from cloche.host.snapshots import Snapshots, Wish
from cloche.host.starter import Starter
from cloche.host.volumes import Volumes
from cloche.images.assets import Assets
from cloche.images.shelf import Shelf
from cloche.network.commons import Commons
from cloche.network.scope import Grant
from cloche.system.cgroups import Cgroup
from cloche.system.storage import draft_folder, full_disk_explained, remove_tree, share_of_disk
from cloche.system.tasks import Tasks, all_settled

Env = dict[str, str]


class Host:
    def __init__(self, home: Home, config: Config, cgroup: Cgroup, commons: Commons) -> None:
        assets, limits = Assets(home.assets), config.limits
        self.home, self.config, self.commons = home, config, commons
        self.roster = Roster(Footprints(home.machines, cgroup), assets.builds, home.kvm_verdict)
        self.on_death: Callable[[str], object] = lambda sandbox_id: None
        """Whoever is told calls bury()."""
        self.grant_for: Callable[[str], Grant] = lambda sandbox_id: Grant()
        self.assets, self.shelf = assets, Shelf(home.images, home.scratch, assets)
        self.sources = ImageSources(assets, self.shelf, self.roster[BUILDER])
        self.capacity = Capacity(home.root, limits.memory_overcommit)
        self.usual = Order(self.capacity.size({}))
        self.setup = Setup(assets, self.roster[BUILDER], lambda: load_config(home.config))
        self.folders = Folders(config.mounts, home.root)
        self._factory = Factory(self.roster, self.shelf, self.folders, limits.processes)
        boots = Boots(home.templates, home.scratch, self._factory, commons.furnishing)
        self.saves = Saves(home.scratch, self._factory)
        self.snapshots = Snapshots(home.snapshots, home.unpacked, self.saves)
        self.volumes = Volumes(home.volumes, self.saves)
        self.planner = Planner(self.roster, self.setup, boots, self.snapshots, self.usual.size)
        self.library = Library(home, config.images, self.shelf, self.setup, commons)
        self.pool_size = 0 if config.node and config.node.role == "replica" else config.pool.size
        self.pools = Pools(config.pool, self._factory, boots, self.snapshots, self.capacity)
        self._starter = Starter(self.pools, self.saves, commons.furnishing, limits.processes)
        self.resting = Resting(
            self.snapshots, self.pools, self._starter, self.capacity, limits.processes, self._watch
        )
        self.sandboxes = Sandboxes(home.sandboxes, limits.output_mib << 20, commons)
        self._tasks = Tasks()

    async def open(self) -> dict[str, SandboxRecord]:
        """Adopt what earlier servers left. Returns their sandboxes' records, by id."""
        await remove_tree(self.home.scratch)
        await self.snapshots.unpacked.clear()
        records = await self.sandboxes.survey()
        for key, record in records.items():
            if not record.resting:
                await self._adopt(sandbox := self.sandboxes[key])
                records[key] = sandbox.record
        for image in {each.makeup.image for each in records.values() if not each.end_reason}:
            await self.sources.learn(image)
        self.sandboxes.on_load = self.regrant
        running = {each.machine_id for each in records.values() if each.state == "running"}
        await self.roster.footprints.sweep(running)
        # An engine that was writing a checkpoint for the last server has gone on with it.
        await remove_tree(self.home.scratch)
        if self.is_set_up():
            self._tasks.spawn(self._open_pool(None))
        return records

    async def _adopt(self, sandbox: Sandbox) -> None:
        record = sandbox.record
        engine = self.roster[record.makeup.isolation]
        if record.end_reason or not (machine := await engine.adopt(record.machine_id)):
            # Its cgroup outlasts it, and has counted what it did while no server ran.
            remains = self.roster.footprints.load(MachineRecord, record.machine_id)
            if not record.end_reason:
                used = remains.cpu_seconds() if remains else 0
                last = Reading(sandbox.id, record.machine_id, "last", 0, used, 0, *sandbox.traffic)
                self.sandboxes.on_reading(last)
            return await sandbox.end(record.end_reason or "lost")
        sandbox.adopt(Guest.adopt(machine))
        self.capacity.promise(sandbox.id, record.makeup.size)
        self._watch(sandbox)
        return None

    def is_set_up(self) -> bool:
        return not self.setup.is_pending(self.planner.need(self.usual))

    async def _open_pool(self, engine: str | None) -> None:
        """Each engine that is in use has one, for the default image at the default size."""
        order = replace(self.usual, engine=engine, may_emulate=True)
        if self.pool_size and not self.setup.is_pending(self.planner.need(order)):
            self.pools.keep_usual(await self.planner.makeup(order))

    async def close(self) -> None:
        """Sandboxes go on running."""
        await self.setup.close()
        await self._tasks.drain(10)
        await self.library.uploads.tasks.drain(0)
        await self.pools.close()
        await self.snapshots.unpacked.clear()
        await all_settled(sandbox.let_go() for sandbox in self.sandboxes.loaded.values())

    def sandbox(self, sandbox_id: str) -> Sandbox:
        return self.sandboxes[sandbox_id]

    async def create(self, key: str, order: Order, makeup: Makeup) -> None:
        """`makeup` is the planner's answer to the order."""
        await self.sources.learn(makeup.image)
        with self.capacity.admit([key], order.size), full_disk_explained():
            if order.snapshot is not None and order.memory:
                return await self._from_memory(key, order.snapshot, order.env)
            if makeup.engine not in self.pools.ready_by_engine():
                await self._open_pool(makeup.engine)
            async with contextlib.AsyncExitStack() as held:
                contents = {
                    at: await held.enter_async_context(self.volumes.content(each))
                    for at, each in order.volumes.items()
                }
                return await self._from_files(key, order, makeup, contents)

    async def _from_files(
        self, key: str, order: Order, makeup: Makeup, contents: dict[str, Path | None]
    ) -> None:
        if order.snapshot is None:
            await self._begin(key, await self._starter.fresh(makeup, contents), makeup, order.env)
            if order.root and order.will_recur and not makeup.mounts:
                self.pools.keep_recent(makeup)
            return
        with self.snapshots.holding(order.snapshot) as folder:
            env = self.saves.manifest(folder).env | order.env
            guest = await self._starter.from_files(key, makeup, folder, contents)
            await self._begin(key, guest, makeup, env)

    async def _from_memory(self, key: str, snapshot: str, env: Env) -> None:
        async with self.snapshots.memory_of(snapshot) as (manifest, memory):
            guest = await self.pools.saved(snapshot, manifest.makeup, memory)
            inherited = self.snapshots.folder(snapshot) / PROCESSES
            await self._begin(key, guest, manifest.makeup, manifest.env | env, inherited)
        await furnish(guest, self.commons.furnishing)
        self.sandbox(key).check_network(self.grant_for(key).policy)

    async def fork(
        self,
        parent_id: str,
        child_ids: Sequence[str],
        beside: Callable[[Path, Awaitable[None]], Awaitable[None]] | None = None,
    ) -> None:
        """`beside` may use the checkpoint too, once what it is given has ended."""
        parent = self.sandbox(parent_id)

        async def save(folder: Path) -> None:
            async with parent.checkpoint(folder):
                pass

        await self.clone(child_ids, parent.record.makeup, parent.record.env, save, beside)

    async def clone(
        self,
        ids: Sequence[str],
        makeup: Makeup,
        env: Env,
        fill: Callable[[Path], Awaitable[None]],
        beside: Callable[[Path, Awaitable[None]], Awaitable[None]] | None = None,
    ) -> None:
        """All, or none. `fill` puts their checkpoint in a folder."""

        async def save(folder: Path) -> None:
            await fill(folder)
            self.pools.check_room(len(ids), makeup, folder / MEMORY)

        async def child(key: str, folder: Path, saved: asyncio.Future[None]) -> None:
            guest = await self._factory.restore(makeup, folder / MEMORY, saved)
            await self._begin(key, guest, makeup, env, folder / PROCESSES)

        with self.capacity.admit(ids, makeup.size):
            async with (
                self._all_or_none(ids),
                draft_folder(self.home.scratch, self._tasks) as folder,
            ):
                saved = asyncio.ensure_future(save(folder))
                others = [beside(folder, saved)] if beside else []
                await all_settled([saved, *others, *(child(key, folder, saved) for key in ids)])

    @contextlib.asynccontextmanager
    async def _all_or_none(self, ids: Sequence[str]) -> AsyncIterator[None]:
        try:
            yield
        except BaseException:
            await asyncio.shield(all_settled(self.delete(key) for key in ids))
            raise

    async def snapshot(self, sandbox_id: str, target: Path, wish: Wish) -> Manifest:
        """One that rests is not woken: the snapshot shares what it has saved."""
        if (sandbox := self.sandbox(sandbox_id)).record.resting:
            self.capacity.check_disk()
            saved = await self.resting.with_files(sandbox)
            return await self.snapshots.take_from(saved, target, wish)
        self.capacity.check_room()
        return await self.snapshots.take(sandbox, target, wish)

    async def _begin(
        self, key: str, guest: Guest, makeup: Makeup, env: Env, inherited: Path | None = None
    ) -> None:
        record = SandboxRecord(makeup=makeup, env=env, machine_id=guest.machine.id)
        sandbox = self.sandboxes.new(key, record)
        try:
            sandbox.begin(guest, self._factory.max_tasks, inherited)
            await guest.set_clock()
        except BaseException:
            await asyncio.shield(sandbox.delete())
            raise
        self.sandboxes.loaded[key] = sandbox
        self._watch(sandbox)
        self.regrant(key)

    def regrant(self, sandbox_id: str) -> None:
        """Brings its gateway up to date with grant_for()."""
        if sandbox := self.sandboxes.loaded.get(sandbox_id):
            sources = self.sources.of(sandbox.record.makeup.image)
            sandbox.gateway.grant(self.grant_for(sandbox_id), sources)

    def _watch(self, sandbox: Sandbox) -> None:
        if sandbox.death:
            self.on_death(sandbox.id)
        else:
            sandbox.guest.on_end = lambda reason: self.on_death(sandbox.id)

    def disk_bytes(self, key: str) -> int:
        """Of a sandbox, a snapshot, a template or a volume. Slow: for a thread."""
        home, sandbox = self.home, self.sandboxes.loaded.get(key)
        machine = sandbox.machine if sandbox else None
        kept = (
            share_of_disk(each / key) for each in (home.sandboxes, home.snapshots, home.volumes)
        )
        return sum(kept) + (machine.footprint.disk_bytes() if machine else 0)

    async def bury(self, sandbox: Sandbox, reason: str) -> None:
        await sandbox.end(reason)
        self.capacity.release(sandbox.id)

    async def delete(self, sandbox_id: str) -> None:
        await self.sandboxes.delete(sandbox_id)
        self.capacity.release(sandbox_id)
