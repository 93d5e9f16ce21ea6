"""The microVM engine called directly, with no server, for what the SDK can't time."""

from __future__ import annotations

import asyncio
import contextlib
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from cloche.engines.footprint import Footprints
from cloche.engines.interface import Isolation, MachineSpec, Size
from cloche.engines.microvm.accelerator import EMULATION, KVM
from cloche.engines.microvm.descriptors import CHECKPOINT_SET, Descriptors
from cloche.engines.microvm.engine import MicrovmEngine
from cloche.engines.microvm.machine import MicrovmMachine
from cloche.engines.microvm.migration import URI, Migration
from cloche.errors import EngineError
from cloche.host import agent_code
from cloche.host.guest import Guest
from cloche.system.cgroups import Cgroup
from cloche.system.processes_unsafe import adopt_orphans


class BareQemu(contextlib.ExitStack):
    """Times are in seconds."""

    def __init__(self, build: Path, image: Path, scratch: Path, isolation: Isolation) -> None:
        super().__init__()
        adopt_orphans()
        footprints = Footprints(scratch / "bare", Cgroup(1, {}))
        self._engine = MicrovmEngine(
            footprints, build.parent, KVM if isolation == "kvm" else EMULATION
        )
        self._build, self._image, self._scratch = build.name, image, scratch
        self.callback((loop := asyncio.new_event_loop()).close)
        self._wait = loop.run_until_complete

    def _spec(self, size: Size) -> MachineSpec:
        return MachineSpec(self._build, self._image, size, 1024, agent_code.argv())

    @contextlib.contextmanager
    def _running(self, size: Size, checkpoint: Path | None = None) -> Iterator[Guest]:
        async def start() -> Guest:
            if checkpoint:
                return await Guest.connect(await self._engine.restore(self._spec(size), checkpoint))
            return await Guest.boot(self._engine, self._spec(size))

        guest = self._wait(start())
        try:
            guest.settle("bare", 1024)
            self._wait(guest.run_quietly(["true"]))
            yield guest
        finally:
            self._wait(guest.destroy())

    def start(self, size: Size, checkpoint: Path | None = None) -> float:
        """Until a command has answered. With no checkpoint, it is a cold boot."""
        started = time.perf_counter()
        with self._running(size, checkpoint):
            return time.perf_counter() - started

    @contextlib.contextmanager
    def booted(self, size: Size) -> Iterator[Guest]:
        with self._running(size) as guest:
            self._wait(guest.run_quietly(self._engine.warm_up))
            yield guest

    @contextlib.contextmanager
    def cloned(self, source: Guest, size: Size) -> Iterator[Guest]:
        """As a sandbox is from its template."""
        with self.saved(source) as checkpoint, self._running(size, checkpoint) as guest:
            yield guest

    @contextlib.contextmanager
    def saved(self, guest: Guest) -> Iterator[Path]:
        async def save() -> None:
            async with guest.channel.held():
                await guest.machine.checkpoint(folder)

        (folder := self._scratch / secrets.token_hex(8)).mkdir()
        try:
            self._wait(save())
            yield folder
        finally:
            shutil.rmtree(folder)

    def run(self, guest: Guest, argv: list[str]) -> None:
        if not self._wait(guest.run_quietly(argv, 600)):
            raise EngineError(f"{argv[0]} failed in the bare guest")

    def pause_in_a_fork(self, guest: Guest) -> float:
        """From QEMU's own STOP and RESUME events."""
        with self.saved(guest):
            return _machine(guest).events.last_pause

    def full_save(self, guest: Guest) -> float:
        """`stop` and `migrate` to a file, with no limit on bandwidth and nothing else set."""
        try:
            return self._wait(self._full_save(_machine(guest), self._scratch / "full"))
        finally:
            (self._scratch / "full").unlink(missing_ok=True)

    async def _full_save(self, machine: MicrovmMachine, path: Path) -> float:
        call, events = machine.monitor.call, machine.events
        off = [{"capability": name, "state": False} for name in Migration.CAPABILITIES[1:]]
        await call("migrate-set-capabilities", {"capabilities": off})
        with Descriptors() as files:
            fd = files.open(path, os.O_WRONLY | os.O_CREAT)
            await call("add-fd", {"fdset-id": CHECKPOINT_SET}, [fd])
        started, events.migration = time.perf_counter(), None
        await call("stop")
        await call("migrate", URI)
        await machine.monitor.until(lambda: events.migration in ("completed", "failed"))
        spent = time.perf_counter() - started
        if events.migration == "failed":
            raise EngineError(f"QEMU's own save failed: {await call('query-migrate')}")
        await Migration(machine.monitor, events).abandon()
        return spent


def _machine(guest: Guest) -> MicrovmMachine:
    assert isinstance(guest.machine, MicrovmMachine)
    return guest.machine
