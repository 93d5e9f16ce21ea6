"""The one interface to a host. It knows sandboxes by id, and nothing of teams or names."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path

from cloche.config import Config, load_config
from cloche.engines.footprint import Footprints
from cloche.engines.roster import BUILDER, Roster
from cloche.errors import SandboxNotFoundError
from cloche.home import Home
from cloche.host.boots import Boots
from cloche.host.capacity import Capacity
from cloche.host.factory import Factory
from cloche.host.guest import Guest, destroyed_after
from cloche.host.imaging.library import Library
from cloche.host.layers import apply_layer
from cloche.host.networks import ImageSources, furnish
from cloche.host.planner import Order, Planner
from cloche.host.pools import Pools
from cloche.host.sandbox import MEMORY, PROCESSES, RECORD, Makeup, Sandbox, SandboxRecord
from cloche.host.setup import Setup
from cloche.host.snapshots import LAYER, Manifest, Snapshots
from cloche.images.assets import Assets
from cloche.images.shelf import Shelf
from cloche.network.commons import Commons
from cloche.network.scope import Grant
from cloche.system.cgroups import Cgroup
from cloche.system.storage import (
    DamagedRecordError,
    draft_folder,
    full_disk_explained,
    read_record,
    remove_tree,
)
from cloche.system.tasks import Tasks, all_settled

Env = dict[str, str]
# A user's own unit that fails or hangs is no reason to withhold the files.
_PATIENCE_WITH_UNITS = 120
log = logging.getLogger(__name__)


class Host:
    def __init__(self, home: Home, config: Config, cgroup: Cgroup, commons: Commons) -> None:
        assets, self.commons = Assets(home.assets), commons
        self.roster = Roster(Footprints(home.machines, cgroup), assets.builds, home.kvm_verdict)
        self.on_ended: Callable[[str, str, str | None], Awaitable[None]] | None = None
        self.grant_for: Callable[[str], Grant] = lambda sandbox_id: Grant()
        self.assets, self.shelf = assets, Shelf(home.images, home.scratch, assets)
        self.sources = ImageSources(assets, self.shelf, self.roster[BUILDER])
        self.capacity = Capacity(home.root, config.limits.memory_overcommit)
        self.usual = Order(self.capacity.size({}))
        self.setup = Setup(assets, self.roster[BUILDER], lambda: load_config(home.config))
        self._home, self._output_limit = home, config.limits.output_mib << 20
        self._factory = Factory(self.roster, self.shelf, config.limits.processes)
        boots = Boots(home.templates, home.scratch, self._factory, commons.furnishing)
        self.snapshots = Snapshots(home.snapshots, home.scratch, self._factory)
        self.planner = Planner(self.roster, self.setup, boots, self.snapshots, self.usual.size)
        self.library = Library(home, config.images, self.shelf, self.setup, commons)
        self.pool_size = config.pool.size
        self.pools = Pools(config.pool, self._factory, boots, self.snapshots, self.capacity)
        self._sandboxes: dict[str, Sandbox] = {}
        self._tasks = Tasks()

    async def open(self) -> dict[str, SandboxRecord]:
        """Adopt what earlier servers left. Returns their sandboxes' records, by id."""
        await remove_tree(self._home.scratch)
        self._home.sandboxes.mkdir(exist_ok=True)
        for folder in self._home.sandboxes.iterdir():
            try:
                record = read_record(SandboxRecord, folder / RECORD)
            except (FileNotFoundError, DamagedRecordError) as error:
                log.warning("removing sandbox %s: %s", folder.name, error)
                await remove_tree(folder)
                continue
            engine = self.roster[record.makeup.isolation]
            machine = None if record.end_reason else await engine.adopt(record.machine_id)
            guest = Guest.adopt(machine) if machine else None
            sandbox = Sandbox(folder, record, guest, self._output_limit, self.commons)
            await sandbox.resume()
            self._enrol(sandbox, guest)
            if guest:
                self.capacity.promise(sandbox.id, record.makeup.size)
                await self.sources.learn(record.makeup.image)
        records = {key: each.record for key, each in self._sandboxes.items()}
        running = {each.machine_id for each in records.values() if not each.end_reason}
        await self.roster.footprints.sweep(running)
        if self.is_set_up():
            self._tasks.spawn(self._open_pool(None))
        return records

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
        await all_settled(sandbox.let_go() for sandbox in self._sandboxes.values())

    def has(self, sandbox_id: str) -> bool:
        """A power cut can take a sandbox's record with it."""
        return sandbox_id in self._sandboxes

    def sandbox(self, sandbox_id: str) -> Sandbox:
        if found := self._sandboxes.get(sandbox_id):
            return found
        raise SandboxNotFoundError(f"sandbox {sandbox_id} is not on this host")

    async def create(self, sandbox_id: str, order: Order, makeup: Makeup) -> None:
        """`makeup` is the planner's answer to the order."""
        await self.sources.learn(makeup.image)
        with self.capacity.admit([sandbox_id], order.size), full_disk_explained():
            if order.snapshot is None:
                await self._begin(sandbox_id, await self._fresh(makeup), makeup, order.env)
                if order.root and order.will_recur:
                    self.pools.keep_recent(makeup)
                return
            async with self.snapshots.opened(order.snapshot, order.memory) as (manifest, folder):
                restore = self._from_memory if order.memory else self._from_files
                await restore(sandbox_id, makeup, manifest.env | order.env, folder)

    async def _fresh(self, makeup: Makeup) -> Guest:
        if makeup.engine not in self.pools.ready_by_engine():
            await self._open_pool(makeup.engine)
        return await self.pools.fresh(makeup)

    async def _from_memory(self, key: str, makeup: Makeup, env: Env, folder: Path) -> None:
        guest = await self.pools.saved(makeup, folder)
        await self._begin(key, guest, makeup, env, folder / PROCESSES)
        await furnish(guest, self.commons.furnishing)
        self.sandbox(key).check_network(self.grant_for(key).policy)

    async def _from_files(self, key: str, makeup: Makeup, env: Env, folder: Path) -> None:
        """The init starts last, so that it finds the units that the files have enabled."""
        guest = await self._fresh(makeup.model_copy(update={"init": None}))
        async with destroyed_after(guest, only_on_failure=True):
            await apply_layer(guest, folder / LAYER)
            await furnish(guest, self.commons.furnishing, anew=True)
            if makeup.init:
                guest.settle(key, self._factory.max_tasks)
                await guest.start_init(makeup.init, _PATIENCE_WITH_UNITS)
        await self._begin(key, guest, makeup, env)

    async def fork(self, parent_id: str, child_ids: Sequence[str]) -> None:
        """All the children, or none."""
        parent = self.sandbox(parent_id)
        makeup, env = parent.record.makeup, parent.record.env

        async def save(folder: Path) -> None:
            await parent.checkpoint(folder)
            self.pools.check_room(len(child_ids), makeup, folder)

        async def child(key: str, folder: Path, saved: Awaitable[None]) -> None:
            guest = await self._factory.restore(makeup, folder / MEMORY, asyncio.shield(saved))
            await self._begin(key, guest, makeup, env, folder / PROCESSES)

        with self.capacity.admit(child_ids, makeup.size):
            async with (
                self._all_or_none(child_ids),
                draft_folder(self._home.scratch, self._tasks) as folder,
            ):
                saved = asyncio.ensure_future(save(folder))
                await all_settled([saved, *(child(key, folder, saved) for key in child_ids)])

    @contextlib.asynccontextmanager
    async def _all_or_none(self, ids: Sequence[str]) -> AsyncIterator[None]:
        try:
            yield
        except BaseException:
            await asyncio.shield(all_settled(self.delete(key) for key in ids))
            raise

    async def snapshot(self, sandbox_id: str, key: str, memory: bool) -> Manifest:
        self.capacity.check_room()
        return await self.snapshots.take(self.sandbox(sandbox_id), key, memory)

    async def _begin(
        self,
        key: str,
        guest: Guest,
        makeup: Makeup,
        env: Env,
        inherited: Path | None = None,
    ) -> None:
        record = SandboxRecord(makeup=makeup, env=env, machine_id=guest.machine.id)
        sandbox = Sandbox(
            self._home.sandboxes / key, record, guest, self._output_limit, self.commons
        )
        try:
            sandbox.begin(self._factory.max_tasks, inherited)
            await guest.set_clock()
        except BaseException:
            await asyncio.shield(sandbox.delete())
            raise
        self._enrol(sandbox, guest)
        self.regrant(key)

    def regrant(self, sandbox_id: str) -> None:
        """Brings its gateway up to date with grant_for()."""
        if sandbox := self._sandboxes.get(sandbox_id):
            sources = self.sources.of(sandbox.record.makeup.image)
            sandbox.gateway.grant(self.grant_for(sandbox_id), sources)

    def _enrol(self, sandbox: Sandbox, guest: Guest | None) -> None:
        def on_end(reason: str) -> None:
            self._tasks.spawn(self._bury(sandbox, reason, guest.end_detail if guest else None))

        self._sandboxes[sandbox.id] = sandbox
        if guest:
            guest.on_end = on_end
            if guest.end_reason:
                on_end(guest.end_reason)

    async def _bury(self, sandbox: Sandbox, reason: str, detail: str | None) -> None:
        try:
            if self.on_ended:
                await self.on_ended(sandbox.id, reason, detail)
        finally:
            await sandbox.end(reason)
            self.capacity.release(sandbox.id)

    async def delete(self, sandbox_id: str) -> None:
        if sandbox := self._sandboxes.get(sandbox_id):
            await sandbox.delete()
            self._sandboxes.pop(sandbox_id, None)
        self.capacity.release(sandbox_id)
