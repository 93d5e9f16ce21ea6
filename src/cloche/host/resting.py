"""Puts a sandbox to rest, wakes it, and takes it back in time.

Each change happens at one instant, when the sandbox's record is replaced. What comes before that
can be thrown away, and what comes after it a later server does too. The caller runs one change at
a time for each sandbox.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

from cloche.errors import ClocheError, DiskFullError, EngineError, SnapshotUnusableError
from cloche.host.capacity import Capacity
from cloche.host.commands import Interrupted
from cloche.host.desktop.service import Desktop
from cloche.host.guest import Guest, destroyed_after
from cloche.host.layers import export_files
from cloche.host.makeup import Makeup
from cloche.host.pools import Pools
from cloche.host.records import PROCESSES
from cloche.host.sandbox import Sandbox
from cloche.host.saves import Manifest, plain_memory
from cloche.host.snapshots import Snapshots, Wish
from cloche.host.starter import Starter
from cloche.system.storage import full_disk_explained
from cloche.system.tasks import to_its_end

_WITHOUT_MEMORY = "Stop the sandbox, which keeps its files, and then use it."
log = logging.getLogger(__name__)


class Resting:
    def __init__(
        self,
        snapshots: Snapshots,
        pools: Pools,
        starter: Starter,
        capacity: Capacity,
        max_tasks: int,
        watch: Callable[[Sandbox], None],
    ) -> None:
        self._snapshots, self._saves, self._pools = snapshots, snapshots.saves, pools
        self._starter, self._capacity = starter, capacity
        self._max_tasks, self._watch = max_tasks, watch

    @contextlib.asynccontextmanager
    async def _changing(self, sandbox: Sandbox) -> AsyncIterator[None]:
        sandbox.is_changing = True
        try:
            await sandbox.activity.settled()
            with full_disk_explained():
                yield
        finally:
            sandbox.is_changing = False
            await sandbox.tidy()

    async def pause(
        self,
        sandbox: Sandbox,
        reason: str,
        earlier: Sequence[str],
        patience: float | None,
        will_stop: bool = False,
    ) -> bool:
        """Its memory holds its files. They are saved beside it, if that can be done, as a way out.

        They are read from the machine itself, since a clone would need memory that may be short.
        Returns whether that was done, within `patience` seconds.
        """
        self._capacity.check_disk()
        async with self._changing(sandbox), contextlib.AsyncExitStack() as afterwards:
            await Desktop(sandbox).keep_profile(whole=will_stop)
            before = await self._snapshots.earlier_than(sandbox, earlier)
            about = await self._saves.describe(sandbox.record)
            async with self._saves.draft() as draft, sandbox.checkpoint(draft):
                await self._saves.seal(draft, saved := sandbox.new_saved(), about)
                await sandbox.commit(saved, resting="paused", reason=reason, saved_at=about.taken)
                machine = sandbox.cut_off(Interrupted.by("paused"))
                assert machine
                afterwards.callback(self._capacity.release, sandbox.id)
                afterwards.push_async_callback(lambda: to_its_end(machine.destroy()))
            await sandbox.wind_down()
            try:
                async with destroyed_after(Guest.adopt(machine)) as remnant:
                    await asyncio.wait_for(self._add_files(sandbox, before, remnant), patience)
            except (ClocheError, OSError, asyncio.TimeoutError) as error:
                log.warning("%s is paused, with no copy of its files: %r", sandbox.id, error)
                return False
        return True

    async def _add_files(self, sandbox: Sandbox, earlier: list[Path], guest: Guest | None) -> None:
        async with self._saves.draft() as draft:
            about = await self._saves.link(_saved_of(sandbox), draft, True)
            if guest:
                await export_files(guest, about.makeup, draft, earlier)
            else:
                self._saves.check_runnable(about)
                await self._saves.add_files(draft, about.makeup, earlier)
            await self._saves.seal(draft, saved := sandbox.new_saved(), about)
        await sandbox.commit(saved)

    async def with_files(self, sandbox: Sandbox) -> Path:
        """What a resting sandbox has saved, once its files are in it."""
        if not self._saves.manifest(_saved_of(sandbox)).has_files:
            async with self._changing(sandbox):
                await self._add_files(sandbox, [], None)
        return _saved_of(sandbox)

    async def stop(self, sandbox: Sandbox, reason: str) -> None:
        """Precondition: it is paused."""
        paused = await self.with_files(sandbox)
        async with self._changing(sandbox):
            await self._saves.copy(paused, saved := sandbox.new_saved(), False)
            await sandbox.commit(saved, resting="stopped", reason=reason)
            sandbox.journal.lose_running("sandbox_stopped")

    async def save(self, sandbox: Sandbox, earlier: Sequence[str]) -> None:
        """Gives a running sandbox a newer state to come back from."""
        self._capacity.check_room()
        wish = Wish(earlier=earlier, will_be_used=False)
        about = await self._snapshots.take(sandbox, saved := sandbox.new_saved(), wish)
        await sandbox.commit(saved, saved_at=about.taken)
        await sandbox.tidy()

    async def wake(self, sandbox: Sandbox, reason: str, makeup: Makeup) -> None:
        """Only a stopped sandbox can have another makeup than it had."""
        saved = _saved_of(sandbox)
        with self._capacity.admit([sandbox.id], makeup.size), full_disk_explained():
            sandbox.journal.catch_up(saved / PROCESSES)
            if sandbox.record.resting == "stopped":
                guest = await self._starter.from_files(sandbox.id, makeup, saved, {})
            else:
                try:
                    self._saves.check_runnable(await self._saves.check(saved, memory=True))
                    async with plain_memory(self._saves, saved) as memory:
                        guest = await self._pools.restore(makeup, memory)
                except (SnapshotUnusableError, EngineError) as error:
                    message = error.message.replace("the snapshot's", "the paused sandbox's")
                    raise type(error)(message, _WITHOUT_MEMORY) from None
            async with destroyed_after(guest, only_on_failure=True):
                await self._go_on(sandbox, guest, reason, makeup)

    async def _go_on(self, sandbox: Sandbox, guest: Guest, reason: str, makeup: Makeup) -> None:
        guest.settle(sandbox.id, self._max_tasks, [each.id for each in sandbox.journal.running()])
        await guest.set_clock()
        sandbox.is_changing = True
        try:
            own = {"resting": None, "reason": reason, "machine_id": guest.machine.id}
            await sandbox.commit(None, makeup=makeup, **own)
            sandbox.attach(guest)
        finally:
            sandbox.is_changing = False
        self._watch(sandbox)
        if not guest.end_reason:
            sandbox.furnish_soon()

    async def rewind(
        self, sandbox: Sandbox, key: str, makeup: Makeup, memory: bool, request_key: str | None
    ) -> None:
        """The new machine is made first, so that a failure to make it changes nothing."""
        spare = f"{sandbox.id}'s next"
        with (
            self._snapshots.holding(key) as source,
            self._capacity.admit([spare], makeup.size),
            contextlib.ExitStack() as stack,
        ):
            stack.callback(self._capacity.release, spare)
            if memory:
                async with self._snapshots.memory_of(key) as (_, plain):
                    guest = await self._pools.restore(makeup, plain)
            else:
                guest = await self._starter.from_files(sandbox.id, makeup, source, {})
            # With no room to note the new machine, it has gone back all the same, and rests.
            saved_before = sandbox.saved
            try:
                async with destroyed_after(guest, only_on_failure=True):
                    await self.go_back(sandbox, source, memory, "rewound", makeup, request_key)
                    await self._go_on(sandbox, guest, "rewound", makeup)
                    self._capacity.promise(sandbox.id, makeup.size)
            except DiskFullError:
                if sandbox.saved == saved_before:
                    raise

    async def go_back(
        self,
        sandbox: Sandbox,
        source: Path,
        memory: bool,
        reason: str,
        makeup: Makeup,
        request_key: str | None = None,
    ) -> Manifest:
        """It is left paused there, or stopped if there is no memory to go back to."""
        async with self._changing(sandbox):
            about = await self._saves.copy(source, saved := sandbox.new_saved(), memory)
            own: dict[str, object] = {"resting": "paused" if about.memory else "stopped"}
            own |= {
                "reason": reason,
                "end_reason": None,
                "end_detail": None,
                "request_key": request_key,
            }
            await sandbox.commit(saved, makeup=makeup, env=about.env, saved_at=time.time(), **own)
            machine = sandbox.cut_off(Interrupted.by(reason))
            self._capacity.release(sandbox.id)
            await to_its_end(machine.destroy()) if machine else None
            await sandbox.wind_down()
            sandbox.journal.go_back(saved / PROCESSES, f"sandbox_{reason}")
        return about


def _saved_of(sandbox: Sandbox) -> Path:
    assert sandbox.saved, "a sandbox rests only once it is saved"
    return sandbox.saved
