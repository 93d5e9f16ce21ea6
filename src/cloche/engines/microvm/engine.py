"""Makes microVMs, and finds them again."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from cloche.engines.footprint import Footprints
from cloche.engines.interface import Isolation, MachineSpec
from cloche.engines.microvm import jail
from cloche.engines.microvm.accelerator import KVM, Accelerator, why_no_nesting
from cloche.engines.microvm.hardware import Hardware, ram_bytes
from cloche.engines.microvm.machine import MicrovmMachine, MicrovmRecord
from cloche.errors import EngineError
from cloche.system.architectures import Architecture, native
from cloche.system.cpu import all_cpu_features
from cloche.system.programs import ProgramError, run_program
from cloche.system.storage import full_disk_explained

log = logging.getLogger(__name__)


class MicrovmEngine:
    name = "microvm"
    whole_machine = True
    # QEMU refuses to save a guest that has a 9p folder mounted.
    mounts_host_folders = False
    # Clones share what the template has read, so it reads what most commands will.
    warm_up: Sequence[str] = ("sh", "-c", "bash -c 'sudo true; python3 -c 0' >/dev/null 2>&1; sync")

    def __init__(
        self,
        footprints: Footprints,
        builds: Path,
        accelerator: Accelerator,
        guest: Architecture | None = None,
    ) -> None:
        self._footprints, self._builds, self._guest = footprints, builds, guest
        self.accelerator = accelerator
        self._versions: dict[str, str] = {}

    @property
    def isolation(self) -> Isolation:
        return self.accelerator.isolation

    def why_not_nested(self) -> str | None:
        return why_no_nesting() if self.accelerator == KVM else "this host has no KVM to pass on"

    def cpu_features(self) -> Sequence[str]:
        # Under KVM the guest's kernel relies on the host's CPU too, not only its programs.
        return all_cpu_features() if self.accelerator == KVM else ()

    def bytes_to_restore(self, checkpoint: Path) -> int:
        return 0

    def has_build(self, build: str) -> bool:
        return (self._builds / build).exists()

    async def version(self, build: str) -> str:
        if build not in self._versions:
            self._versions[build] = await qemu_version(
                jail.bundled(self._builds / build / "qemu", "qemu-system")
            )
        return self._versions[build]

    async def boot(self, spec: MachineSpec) -> MicrovmMachine:
        async with self._new(spec) as machine:
            await machine.boot()
        return machine

    async def restore(self, spec: MachineSpec, checkpoint: Path) -> MicrovmMachine:
        async with self._new(spec) as machine:
            await machine.load(checkpoint)
        return machine

    async def prepare(self, spec: MachineSpec) -> MicrovmMachine:
        async with self._new(spec) as machine:
            return machine

    @contextlib.asynccontextmanager
    async def _new(self, spec: MachineSpec) -> AsyncIterator[MicrovmMachine]:
        plan = Hardware(spec, self._builds / spec.build, self._guest or native(), self.accelerator)
        footprint = self._footprints.new(MicrovmRecord, ram_bytes=ram_bytes(spec.size.memory_mib))
        machine = MicrovmMachine(footprint, plan)
        try:
            with full_disk_explained():
                machine.prepare()
                yield machine
        except BaseException:
            await asyncio.shield(machine.destroy())
            raise

    async def adopt(self, machine_id: str) -> MicrovmMachine | None:
        footprint = self._footprints.load(MicrovmRecord, machine_id)
        if not (footprint and footprint.process):
            return None
        machine = MicrovmMachine(footprint, None)
        try:
            machine.take_over()
        except OSError as error:
            log.warning("%s can't be adopted: %s", machine_id, error)
            await machine.destroy()
            return None
        return machine


async def qemu_version(argv: Sequence[str | Path]) -> str:
    try:
        said = await run_program([*argv, "--version"], deadline=30)
        return said.partition("QEMU emulator version ")[2].split()[0]
    except (ProgramError, IndexError) as error:
        raise EngineError(f"{argv[-1]} does not answer as QEMU does: {error}") from None
