"""One QEMU: started cold or from a checkpoint, saved, watched over and destroyed."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import shlex
from collections.abc import AsyncIterator
from pathlib import Path

import anyio

from cloche.engines.footprint import Footprint, MachineRecord
from cloche.engines.interface import Ending
from cloche.engines.microvm import blank_disks, hardware, jail, memory_file, vigil
from cloche.engines.microvm.console import Console
from cloche.engines.microvm.descriptors import Descriptors
from cloche.engines.microvm.disk import Disk
from cloche.engines.microvm.events import Events
from cloche.engines.microvm.hardware import Hardware
from cloche.engines.microvm.migration import Migration
from cloche.engines.microvm.monitor import NONSENSE, Monitor, MonitorError, listen
from cloche.errors import ConfigError, EngineError
from cloche.system.programs import ProgramError, starting
from cloche.system.storage import Record, dump_record, full_disk_explained, read_record

_STATE, _DESCRIPTION = "state", "hardware.json"
_DEADLINE = 1800
# A kernel that is on its way down closes the agent's port first.
_LAST_WORDS = 2
_FOR_QEMU = 512 << 20


class MicrovmRecord(MachineRecord):
    ram_bytes: int


class Description(Record):
    format: int = hardware.LAYOUT


class MicrovmMachine:
    """`plan` is None for one that an earlier server started."""

    has_own_clock, polls = True, False

    def __init__(self, footprint: Footprint[MicrovmRecord], plan: Hardware | None) -> None:
        self.id, self.footprint, self.events = footprint.id, footprint, Events()
        self._folder, self._plan = footprint.folder, plan
        self._disk = Disk(self._folder)
        self._saving, self._is_cold = asyncio.Lock(), False
        self._console: Console | None = None
        self._monitor: Monitor | None = None

    @property
    def monitor(self) -> Monitor:
        if not self._monitor:
            raise MonitorError("QEMU has not started")
        return self._monitor

    @property
    def plan(self) -> Hardware:
        assert self._plan, "an adopted machine is running already"
        return self._plan

    def prepare(self) -> None:
        self.footprint.create()
        for name in (hardware.TO_AGENT, hardware.FROM_AGENT, hardware.CONSOLE):
            os.mkfifo(self._folder / name, 0o600)
        self._console = Console(self._folder / hardware.CONSOLE)
        # The guest can't outgrow its memory. This holds QEMU, and the checkpoint that it writes.
        most = 2 * self.footprint.record.ram_bytes + _FOR_QEMU
        cpus = self.plan.spec.size.cpus
        self.footprint.cgroup.create(cpus=cpus, memory_bytes=most, tasks=cpus + 256)

    async def boot(self) -> None:
        spec, plan, self._is_cold = self.plan.spec, self.plan, True
        (seed := self._folder / "seed").mkdir()
        script = Path(__file__).with_name("start.sh").read_text()
        (seed / "start").write_text(f"set -- {shlex.join(spec.agent_argv)}\n{script}")
        async with self._doing("the sandbox could not be started", _DEADLINE):
            await blank_disks.make_base(plan.build / "tools", self._folder / "disk.0", spec, seed)
        async with self._doing("the sandbox could not be started", plan.accelerator.boot_deadline):
            await self._launch(None)
            await self._trim_memory()

    async def load(self, checkpoint: Path) -> None:
        async with self._doing("the sandbox could not be restored", _DEADLINE):
            read_record(Description, checkpoint / _DESCRIPTION)
            self._disk.take_over(checkpoint)
            await self._launch(checkpoint / _STATE)
            await Migration(self.monitor, self.events).load(checkpoint / _STATE)

    def take_over(self) -> None:
        self._console = Console(self._folder / hardware.CONSOLE)
        self._monitor = Monitor(self._folder, self.events.take)

    async def _launch(self, state: Path | None) -> None:
        plan, folder = self.plan, self._folder
        with Descriptors() as files:
            memory = files.open(state or Path(os.devnull), os.O_RDONLY)
            if state:
                layout = memory_file.read_layout(memory, self.footprint.record.ram_bytes)
                source = plan.restoring(layout.pages)
            else:
                source = plan.cold()
            # QEMU holds the other end of each FIFO too, so it notices nothing when a server goes.
            for name in (hardware.TO_AGENT, hardware.FROM_AGENT):
                files.give(files.open(folder / name, os.O_RDWR))
            report = files.open(folder / "jail.json", os.O_WRONLY | os.O_CREAT)
            argv = jail.command(plan.build, self.footprint.cgroup, files, report)
            argv += [*plan.arguments(self.id, folder, files), *source, *self._disk.arguments(files)]
            listener = files.give(files.enter_context(listen(folder)).fileno())
            argv += ["-chardev", f"socket,id=monitor,fd={listener},server=on,wait=off"]
            argv += ["-mon", "monitor,mode=control", *files.arguments]
            console = files.open(folder / hardware.CONSOLE, os.O_RDWR | os.O_NONBLOCK)
            self._monitor = Monitor(folder, self.events.take)
            async with starting(argv, stdin=memory, output=console, pass_fds=files.passed):
                files.close()
                await self.monitor.call("query-status")
                pid = json.loads((folder / "jail.json").read_text())["child-pid"]
                if not self.footprint.take_process(pid):
                    raise MonitorError("QEMU has ended")

    async def _trim_memory(self) -> None:
        """Inflates the balloon until the guest has exactly the memory that was asked for."""
        call, ram = self.monitor.call, self.footprint.record.ram_bytes
        query = {"path": hardware.BALLOON, "property": "guest-stats"}
        while not 0 < (total := (await call("qom-get", query))["stats"]["stat-total-memory"]) < ram:
            await asyncio.sleep(0.02)
        wanted = min(ram - total + (self.plan.spec.size.memory_mib << 20), ram)
        await call("balloon", {"value": wanted})
        while (await call("query-balloon"))["actual"] > wanted:
            await asyncio.sleep(0.02)

    async def checkpoint(self, folder: Path) -> None:
        async with self._saving, self._doing("the sandbox could not be saved", _DEADLINE):
            frozen, switch = await self._disk.prepare_switch(self.monitor)
            await Migration(self.monitor, self.events).save(
                folder / _STATE, switch, live=not self._is_cold
            )
            await self._disk.seal(self.monitor, frozen[-1])
            for layer in frozen:
                os.link(layer, folder / layer.name)
            (folder / _DESCRIPTION).write_text(dump_record(Description()))
            ram = self.footprint.record.ram_bytes
            await asyncio.to_thread(memory_file.make_mappable, folder / _STATE, ram)

    @contextlib.asynccontextmanager
    async def _doing(self, failure: str, deadline: float) -> AsyncIterator[None]:
        try:
            with full_disk_explained(), anyio.fail_after(deadline):
                yield
        except (MonitorError, ProgramError, OSError, ConfigError, *NONSENSE) as error:
            why = f"it took over {deadline:g} s" if isinstance(error, TimeoutError) else error
            said = f"{why}\n{self._said()[-2000:]}".strip()
            raise ProgramError(said).explain(EngineError, failure) from None

    def open_channel(self) -> tuple[int, int]:
        reader = os.open(self._folder / hardware.FROM_AGENT, os.O_RDONLY | os.O_NONBLOCK)
        return reader, os.open(self._folder / hardware.TO_AGENT, os.O_RDWR | os.O_NONBLOCK)

    def freeze(self) -> None:
        """An idle Linux sleeps by itself."""

    def thaw(self) -> None:
        pass

    async def ended(self) -> Ending:
        adopted = self._plan is None
        reason = await vigil.until_it_ends(self.monitor, self.events, self._saving, adopted=adopted)
        with contextlib.suppress(asyncio.TimeoutError):
            if process := self.footprint.process:
                await asyncio.wait_for(process.wait(), _LAST_WORDS)
                reason = vigil.why_qemu_left(self.events, self._said())
        starved = self.footprint.cgroup.ran_out_of_memory()
        return Ending("out_of_memory" if starved else reason, self._said())

    def _said(self) -> str:
        return self._console.tail() if self._console else ""

    async def destroy(self) -> None:
        for each in (self._monitor, self._console):
            if each:
                each.close()
        await self.footprint.free()
