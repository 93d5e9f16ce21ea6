"""The one interface to a host. It knows sandboxes by id, and nothing of teams or names."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cloche.config import Config, load_config
from cloche.engines.interface import Engine, Size
from cloche.errors import InvalidArgumentError, SandboxNotFoundError
from cloche.home import Home
from cloche.host.capacity import Capacity
from cloche.host.factory import Factory
from cloche.host.guest import Guest, destroyed_after
from cloche.host.layers import apply_layer
from cloche.host.pool import Pool
from cloche.host.sandbox import MEMORY, PROCESSES, RECORD, Makeup, Sandbox, SandboxRecord
from cloche.host.setup import Setup
from cloche.host.snapshots import LAYER, Manifest, Snapshots
from cloche.host.templates import Templates
from cloche.images.assets import Assets
from cloche.system.storage import (
    DamagedRecordError,
    draft_folder,
    full_disk_explained,
    read_record,
    remove_tree,
)
from cloche.system.tasks import Tasks, all_settled

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    """`memory` says whether the snapshot's memory is restored, or its files alone."""

    size: Size
    env: dict[str, str]
    snapshot: str | None = None
    memory: bool = False


class Host:
    def __init__(self, home: Home, config: Config, engine: Engine) -> None:
        assets = Assets(home.assets)
        self.engine = engine
        self.on_ended: Callable[[str, str], Awaitable[None]] | None = None
        self.capacity = Capacity(home.root, config.limits.memory_overcommit)
        self.setup = Setup(assets, engine, lambda: load_config(home.config))
        self._home, self._output_limit = home, config.limits.output_mib << 20
        self._factory = Factory(engine, assets, config.limits.processes)
        self.templates = Templates(home.templates, home.scratch, self._factory)
        self.snapshots = Snapshots(home.snapshots, home.scratch, self._factory)
        self.pool = Pool(self.templates, config.pool.size, self.capacity.check_room)
        self._sandboxes: dict[str, Sandbox] = {}
        self._tasks = Tasks()

    async def open(self) -> dict[str, str | None]:
        """Adopt what earlier servers left. Returns, by id, why each sandbox ended, or None."""
        await remove_tree(self._home.scratch)
        self._home.sandboxes.mkdir(exist_ok=True)
        for folder in self._home.sandboxes.iterdir():
            try:
                record = read_record(SandboxRecord, folder / RECORD)
            except (FileNotFoundError, DamagedRecordError) as error:
                log.warning("removing sandbox %s: %s", folder.name, error)
                await remove_tree(folder)
                continue
            machine = None if record.end_reason else self.engine.adopt(record.machine_id)
            guest = Guest.adopt(machine) if machine else None
            sandbox = Sandbox(folder, record, guest, self._output_limit)
            await sandbox.resume()
            self._enrol(sandbox, guest)
            if guest:
                self.capacity.promise(sandbox.id, record.makeup.size)
        records = {key: each.record for key, each in self._sandboxes.items()}
        await self.engine.sweep({r.machine_id for r in records.values() if not r.end_reason})
        if not self.setup.is_pending():
            self._tasks.spawn(self.makeup(self.capacity.size({})))
        return {key: record.end_reason for key, record in records.items()}

    async def close(self) -> None:
        """Sandboxes go on running."""
        await self.setup.close()
        await self._tasks.drain(10)
        await self.pool.close()
        await all_settled(sandbox.let_go() for sandbox in self._sandboxes.values())

    def has(self, sandbox_id: str) -> bool:
        """A power cut can take a sandbox's record with it."""
        return sandbox_id in self._sandboxes

    def sandbox(self, sandbox_id: str) -> Sandbox:
        if found := self._sandboxes.get(sandbox_id):
            return found
        raise SandboxNotFoundError(f"sandbox {sandbox_id} is not on this host")

    async def makeup(self, size: Size) -> Makeup:
        installed = await self.setup.installed()
        made_of = {"engine": self.engine.name, "build": installed.runsc, "image": installed.image}
        self.pool.open(Makeup(size=self.capacity.size({}), **made_of))
        return Makeup(size=size, **made_of)

    async def create(self, sandbox_id: str, order: Order) -> None:
        with self.capacity.admit([sandbox_id], order.size), full_disk_explained():
            if order.snapshot is None:
                makeup = await self.makeup(order.size)
                await self._begin(sandbox_id, await self._fresh(makeup), makeup, order.env)
                return
            async with self.snapshots.opened(order.snapshot, order.memory) as (manifest, folder):
                restore = self._from_memory if order.memory else self._from_files
                await restore(sandbox_id, order, manifest, folder)

    async def _fresh(self, makeup: Makeup) -> Guest:
        return self.pool.take(makeup) or await self.templates.restore(makeup)

    async def _from_memory(self, key: str, order: Order, manifest: Manifest, folder: Path) -> None:
        if order.size != manifest.makeup.size:
            had = ", ".join(f"{name}={value}" for name, value in vars(manifest.makeup.size).items())
            raise InvalidArgumentError(
                f"a snapshot's memory runs only at the size that it had: {had}",
                "Leave the size out, or take its files alone: memory=False, or `--files-only`.",
            )
        self._check_room(1, manifest.makeup, folder)
        guest = await self._factory.restore(manifest.makeup, folder / MEMORY)
        await self._begin(key, guest, manifest.makeup, manifest.env | order.env, folder / PROCESSES)

    async def _from_files(self, key: str, order: Order, manifest: Manifest, folder: Path) -> None:
        makeup = (await self.makeup(order.size)).model_copy(update={"image": manifest.makeup.image})
        async with destroyed_after(await self._fresh(makeup), only_on_failure=True) as guest:
            await apply_layer(guest, folder / LAYER)
        await self._begin(key, guest, makeup, manifest.env | order.env)

    async def fork(self, parent_id: str, child_ids: Sequence[str]) -> None:
        """All the children, or none."""
        parent = self.sandbox(parent_id)
        makeup, env = parent.record.makeup, parent.record.env

        async def save(folder: Path) -> None:
            await parent.checkpoint(folder)
            self._check_room(len(child_ids), makeup, folder)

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

    def _check_room(self, count: int, makeup: Makeup, folder: Path) -> None:
        saved_mib = sum(path.stat().st_size for path in (folder / MEMORY).iterdir()) >> 20
        self.capacity.check_room(count, min(saved_mib, makeup.size.memory_mib))

    async def snapshot(self, sandbox_id: str, key: str, memory: bool) -> Manifest:
        self.capacity.check_room()
        return await self.snapshots.take(self.sandbox(sandbox_id), key, memory)

    async def _begin(
        self,
        key: str,
        guest: Guest,
        makeup: Makeup,
        env: dict[str, str],
        inherited: Path | None = None,
    ) -> None:
        record = SandboxRecord(makeup=makeup, env=env, machine_id=guest.machine.id)
        sandbox = Sandbox(self._home.sandboxes / key, record, guest, self._output_limit)
        try:
            sandbox.begin(self._factory.max_tasks, inherited)
        except BaseException:
            await asyncio.shield(sandbox.delete())
            raise
        self._enrol(sandbox, guest)

    def _enrol(self, sandbox: Sandbox, guest: Guest | None) -> None:
        def on_end(reason: str) -> None:
            self._tasks.spawn(self._bury(sandbox, reason))

        self._sandboxes[sandbox.id] = sandbox
        if guest:
            guest.on_end = on_end

    async def _bury(self, sandbox: Sandbox, reason: str) -> None:
        try:
            if self.on_ended:
                await self.on_ended(sandbox.id, reason)
        finally:
            await sandbox.end(reason)
            self.capacity.release(sandbox.id)

    async def delete(self, sandbox_id: str) -> None:
        if sandbox := self._sandboxes.get(sandbox_id):
            await sandbox.delete()
            self._sandboxes.pop(sandbox_id, None)
        self.capacity.release(sandbox_id)
