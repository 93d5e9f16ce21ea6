"""Pause, stop, wake and rewind. The host makes each change, and the sandbox's row follows."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from cloche.control import idleness
from cloche.control.access import Caller
from cloche.control.lifecycle_options import ResumeOptions
from cloche.control.sandbox_rows import SandboxRows
from cloche.control.saving import Saving
from cloche.control.store import NOT_TAKEN, Row
from cloche.control.surroundings import Surroundings
from cloche.control.teams.quotas import Quotas
from cloche.control.turns import Turns
from cloche.control.volumes import Volumes
from cloche.engines.interface import Size
from cloche.errors import (
    CapacityError,
    ClocheError,
    DiskFullError,
    InvalidArgumentError,
    SnapshotUnusableError,
    WrongStateError,
)
from cloche.host.capacity import MemoryShortError
from cloche.host.host import Host
from cloche.host.makeup import Makeup
from cloche.host.planner import NO_INIT, Order
from cloche.host.records import SandboxRecord
from cloche.host.sandbox import Sandbox
from cloche.system import tracing
from cloche.system.tasks import Tasks

T = TypeVar("T")
MOVED, _RETRY = "moved", 1
# How long such a pause spends on the copy of the files, which a guest can make last for an hour.
_OTHERS_WAIT, _WHILE_OTHERS_WAIT = ("memory_pressure", "shutdown", "spend_limit"), 20
log = logging.getLogger(__name__)


class States:
    """What is public takes the sandbox's turn, and the rest runs in it."""

    def __init__(
        self,
        host: Host,
        rows: SandboxRows,
        turns: Turns,
        saving: Saving,
        volumes: Volumes,
        quotas: Quotas,
        fleet: Surroundings,
    ) -> None:
        self._quotas, self._fleet, self._depot = quotas, fleet, fleet.depot
        self._host, self._rows, self._turns = host, rows, turns
        self._saving, self._volumes = saving, volumes
        self.on_change: Callable[[Row], None] = lambda row: None
        self.tasks = Tasks()
        host.on_death = lambda key: self.tasks.spawn(self._bury(key))

    async def follow(self, key: str, record: SandboxRecord, **values: object) -> None:
        """Brings the row up to the record. What rests must be found again after a power cut."""
        makeup = record.makeup
        values |= vars(makeup.size) | makeup.model_dump(include={"engine", "isolation", "init"})
        values |= {"end_reason": record.end_reason, "end_detail": record.end_detail}
        values |= {"state_reason": record.why or "created"}
        values |= {"is_stored": bool(record.resting) and self._depot.is_kept(key, record)}
        for row in await self._rows.move([key], record.state, bool(record.resting), **values):
            self.on_change(row)

    @contextlib.asynccontextmanager
    async def _followed(self, sandbox: Sandbox, **values: object) -> AsyncIterator[None]:
        """However the block ends. What has happened has happened, whatever the store says."""
        before = _facts(sandbox.record)
        try:
            yield
        finally:
            try:
                if _facts(sandbox.record) != before:
                    await self.follow(sandbox.id, sandbox.record, **values)
            except NOT_TAKEN:
                self.tasks.spawn(self._follow_later(sandbox, values))

    async def _follow_later(self, sandbox: Sandbox, values: dict[str, object]) -> None:
        while sandbox.id in self._host.sandboxes:
            await asyncio.sleep(_RETRY)
            with contextlib.suppress(ClocheError):
                await self._turns.take(
                    sandbox.id, lambda: self.follow(sandbox.id, sandbox.record, **values)
                )
                return

    async def _change(
        self, key: str, change: Callable[[Sandbox], Awaitable[T]], **values: object
    ) -> T:
        async def in_turn() -> T:
            async with self._followed(sandbox := self._host.sandbox(key), **values):
                return await change(sandbox)

        return await self._turns.take(key, in_turn)

    async def _bury(self, key: str) -> None:
        async def bury(sandbox: Sandbox) -> None:
            if death := sandbox.death:
                ended = {"end_reason": death[0], "end_detail": death[1]}
                try:
                    await self.follow(key, sandbox.record.model_copy(update=ended))
                finally:
                    await self._host.bury(sandbox, death[0])

        await self._rows.once_made(key)
        with contextlib.suppress(ClocheError):
            await self._change(key, bury)

    async def awake(self, key: str, reason: str = "woken") -> Sandbox:
        """Those who ask at once share one wake."""
        while not (sandbox := self._host.sandbox(key)).is_awake:
            await self._change_or_move(key, partial(self._wake, reason=reason))
        return sandbox

    async def _change_or_move(self, key: str, wake: Callable[[Sandbox], Awaitable[None]]) -> None:
        try:
            await self._change(key, wake)
        except CapacityError:
            await self._fleet.wake_elsewhere(key)
            raise

    async def _wake(self, sandbox: Sandbox, reason: str, makeup: Makeup | None = None) -> None:
        if resting := sandbox.record.resting:
            had = sandbox.record.makeup
            makeup = makeup or (await self._anew(had) if resting == "stopped" else had)
            wake = partial(self._host.resting.wake, sandbox, reason, makeup)
            await self.with_room("wake", [sandbox.id], makeup.size, wake)

    async def _anew(
        self, had: Makeup, options: ResumeOptions | None = None, may_emulate: bool = False
    ) -> Makeup:
        """For a start from files. It has the isolation that it had, unless another is asked for."""
        asked = options or ResumeOptions()
        sizes = asked.model_dump(include=set(vars(had.size)), exclude_none=True)
        order = Order(
            self._host.capacity.size(sizes, had.size),
            engine=asked.engine or had.engine,
            init=asked.init or had.init or NO_INIT,
            may_emulate=had.isolation == "emulated" or bool(asked.engine and may_emulate),
            mounts=tuple(each for each in had.mounts if each.folder),
        )
        return await self._host.planner.makeup(replace(order, had=had))

    async def resume(self, caller: Caller, key: str, options: ResumeOptions) -> None:
        async def resume(sandbox: Sandbox) -> None:
            had, makeup = sandbox.record.makeup, None
            now = vars(had.size) | {"engine": had.engine, "init": had.init or NO_INIT}
            given = options.model_dump(exclude_none=True).items()
            if changed := [name for name, value in given if value != now[name]]:
                if (state := sandbox.record.state) != "stopped":
                    raise WrongStateError(
                        f"the sandbox is {state}: only a stopped one can get another {changed[0]}",
                        "Stop it first, which keeps its files and ends its processes.",
                    )
                makeup = await self._anew(had, options, caller.may_emulate)
            await self._wake(sandbox, "requested", makeup)

        if self._host.sandbox(key).record.end_reason and not await self.bring_back(key):
            hint = "It has no snapshot, and was never paused or stopped. Create another sandbox."
            raise WrongStateError(self._host.sandbox(key).why_ended().message, hint)
        await self._change_or_move(key, resume)

    async def bring_back(self, key: str) -> bool:
        """Leaves one that has ended at rest in its last saved state, if it has any."""

        async def in_turn() -> bool:
            if not (sandbox := self._host.sandbox(key)).record.end_reason:
                return True
            go_back = self._host.resting.go_back
            async for folder, about in self._saving.last_states(sandbox):
                for memory in (True, False) if about.has_files else (True,):
                    with contextlib.suppress(SnapshotUnusableError):
                        async with self._followed(sandbox, recovered_from=about.taken):
                            await go_back(sandbox, folder, memory, "recovered", about.makeup)
                        return True
            return False

        return await self._turns.take(key, in_turn)

    async def pause(self, key: str, reason: str, quiet_for: float = 0) -> None:
        """With `quiet_for`, only if it has been quiet that long when its turn comes."""

        async def pause(sandbox: Sandbox) -> None:
            if sandbox.record.resting == "stopped" and reason == "requested":
                hint = "It has no memory to keep. Leave it so, or resume it."
                raise WrongStateError("the sandbox is stopped, so it can't be paused", hint)
            await self._rest(sandbox, reason, stop=False, quiet_for=quiet_for)

        await self._change(key, pause)

    async def stop(self, key: str, reason: str) -> None:
        await self._change(key, partial(self._rest, reason=reason, stop=True))

    async def _rest(self, sandbox: Sandbox, reason: str, stop: bool, quiet_for: float = 0) -> None:
        """It is paused first, so that it can go on as it was if the rest fails."""
        others_wait = reason in _OTHERS_WAIT
        if was_running := not sandbox.record.resting:
            if not others_wait:
                await self._depot.check((await self._rows.as_last_seen(sandbox.id)).region)
            earlier = await self._saving.earlier(sandbox.id)
            # Nothing is awaited between this look and the moment from which requests wait.
            if quiet_for and sandbox.quiet_for() < quiet_for:
                return
            patience = _WHILE_OTHERS_WAIT if others_wait else None
            with tracing.span("pause"):
                has_files = await self._host.resting.pause(sandbox, reason, earlier, patience, stop)
            if patience and not has_files:
                return
        elif reason == "lifetime":
            await sandbox.commit(reason=reason)
        try:
            await self._volumes.hand_back(sandbox.id)
            if stop and sandbox.record.resting == "paused":
                await self._host.resting.stop(sandbox, reason)
            if not others_wait:
                await self._depot.keep_sandbox(sandbox)
        except ClocheError:
            with contextlib.suppress(ClocheError):
                if was_running:
                    await self._wake(sandbox, "woken")
            raise

    async def leave(self, key: str, then: Callable[[], Awaitable[None]]) -> None:
        """`then` has the turn in which it has been put to rest and kept."""

        async def in_turn() -> None:
            async with self._followed(sandbox := self._host.sandbox(key)):
                if not sandbox.record.end_reason:
                    await self._rest(sandbox, MOVED, stop=False)
                await self._depot.keep_sandbox(sandbox)
            if sandbox.record.state != (await self._rows.as_last_seen(key)).state:
                await self.follow(key, sandbox.record)
            await then()

        await self._turns.take(key, in_turn)

    async def sync_volumes(self, key: str) -> None:
        """From a saved state of the whole sandbox, which no recovery can then be older than."""

        async def sync(sandbox: Sandbox) -> None:
            if not sandbox.record.resting:
                await self._host.resting.save(sandbox, await self._saving.earlier(key))
            await self._volumes.hand_back(key)

        if self._volumes.is_writer(key):
            await self._change(key, sync)

    async def hand_over(self, key: str, reason: str) -> None:
        """Before a delete. The volumes of one that has ended stay as they were last handed back."""

        async def rest(sandbox: Sandbox) -> None:
            if not (sandbox.record.end_reason or sandbox.death):
                await self._rest(sandbox, reason, stop=False)

        if self._volumes.is_writer(key) and key in self._host.sandboxes:
            await self._change(key, rest)

    async def rewind(self, key: str, snapshot: Row, memory: bool, request_key: str | None) -> None:
        async def rewind(sandbox: Sandbox) -> None:
            await self._depot.fetch_saved(snapshot.id)
            if not request_key or request_key != sandbox.record.request_key:
                had, then = sandbox.record.makeup, self._host.snapshots.manifest(snapshot.id).makeup
                _check_alike(had, then, memory)
                if self._volumes.is_writer(key) and snapshot.sandbox_id != key:
                    raise InvalidArgumentError(
                        "the snapshot is another sandbox's, and would replace this one's volumes",
                        "Create a new sandbox from the snapshot.",
                    )
                makeup = then if memory else await self._anew(had)
                rewind = self._host.resting.rewind
                going = partial(rewind, sandbox, snapshot.id, makeup, memory, request_key)
                await self.with_room("rewind", [key], makeup.size, going)
            # It has gone back all the same, and the next sync hands them over.
            with contextlib.suppress(DiskFullError):
                await self._volumes.hand_back(key)
            await self._depot.keep_sandbox(sandbox)

        await self._change(key, rewind)

    async def with_room(
        self, what: str, ids: Sequence[str], size: Size, work: Callable[[], Awaitable[T]]
    ) -> T:
        """For all work that makes sandboxes run."""
        self._fleet.check_may_run()
        with tracing.span(what):
            async with self._quotas.starting(ids, size):
                return await self.with_memory(work)

    async def with_memory(self, work: Callable[[], Awaitable[T]]) -> T:
        """Idle sandboxes are put to sleep, the idlest first, until there is memory for it."""
        settings, tried = self._host.config.lifecycle, set[str]()
        while True:
            try:
                return await work()
            except MemoryShortError:
                everyone = self._host.sandboxes.loaded.values()
                others = [
                    s for s in everyone if s.id not in tried and not self._turns.is_busy(s.id)
                ]
                if not (idlest := await idleness.idlest(others, settings)):
                    raise
            tried.add(idlest.id)
            try:
                if not self._turns.is_busy(idlest.id):
                    await self.pause(
                        idlest.id, "memory_pressure", settings.sleep_under_pressure_after
                    )
            except ClocheError as error:
                log.warning("%s could not be put to sleep: %s", idlest.id, error)


def _facts(record: SandboxRecord) -> tuple[object, ...]:
    return record.state, record.machine_id, record.resting and (record.saved_at, record.reason)


def _check_alike(now: Makeup, then: Makeup, memory: bool) -> None:
    elsewhere = "Create a new sandbox from the snapshot."
    if now.image != then.image:
        raise InvalidArgumentError("the snapshot is of another image than the sandbox", elsewhere)
    if now.mounts != then.mounts:
        raise InvalidArgumentError("the snapshot has other mounts than the sandbox", elsewhere)
    if memory and now.isolation != then.isolation:
        raise InvalidArgumentError(
            f"the snapshot's memory is for the isolation {then.isolation!r}, not {now.isolation!r}",
            "Go back to its files alone: memory=False, or `--files-only`.",
        )
