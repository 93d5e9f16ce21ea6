"""Makes gVisor machines, and finds them again."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from cloche.engines.footprint import Footprints
from cloche.engines.gvisor import confinement
from cloche.engines.gvisor.machine import GvisorMachine, GvisorRecord, restoring
from cloche.engines.interface import Isolation, Machine, MachineSpec
from cloche.errors import EngineError
from cloche.system.cpu import cpu_features
from cloche.system.programs import ProgramError, run_program
from cloche.system.storage import full_disk_explained


class GvisorEngine:
    name = "gvisor"
    isolation: Isolation = "gvisor"
    whole_machine = False
    mounts_host_folders = True
    # Every file that a template has touched makes its restore slower.
    warm_up: Sequence[str] = ("true",)

    def __init__(self, footprints: Footprints, builds: Path) -> None:
        self._footprints, self._builds, self._cgroup = footprints, builds, footprints.cgroup
        self._versions: dict[str, str] = {}

    def why_not_nested(self) -> str | None:
        return "gVisor has no virtualisation"

    def cpu_features(self) -> Sequence[str]:
        return cpu_features()

    def bytes_to_restore(self, checkpoint: Path) -> int:
        return sum(path.stat().st_size for path in checkpoint.iterdir())

    def has_build(self, build: str) -> bool:
        return (self._builds / build / "runsc").exists()

    async def version(self, build: str) -> str:
        if build not in self._versions:
            self._versions[build] = await runsc_version(self._builds / build / "runsc")
        return self._versions[build]

    async def boot(self, spec: MachineSpec) -> Machine:
        async with self._new(spec) as machine:
            await machine.launch(["run", "--detach"], spec, spec.size.cpus)
        return machine

    async def restore(self, spec: MachineSpec, checkpoint: Path) -> Machine:
        async with self._new(spec) as machine:
            await machine.launch(restoring(checkpoint), spec, self._cpus_for_restore(spec))
        return machine

    async def prepare(self, spec: MachineSpec) -> Machine:
        async with self._new(spec) as machine:
            await machine.launch(["create"], spec, self._cpus_for_restore(spec))
        return machine

    def _cpus_for_restore(self, spec: MachineSpec) -> int:
        # The guest's CPU count is in the checkpoint. Pinned to one CPU, gVisor's system calls are
        # thirty times as slow, so that is done only where no quota can hold the limit.
        return max(spec.size.cpus, 2) if "cpu" in self._cgroup.folders else spec.size.cpus

    @contextlib.asynccontextmanager
    async def _new(self, spec: MachineSpec) -> AsyncIterator[GvisorMachine]:
        runsc = self._builds / spec.build / "runsc"
        footprint = self._footprints.new(GvisorRecord, runsc=runsc, memory_mib=spec.size.memory_mib)
        machine, cgroup = GvisorMachine(footprint), footprint.cgroup
        try:
            with full_disk_explained():
                machine.prepare(spec)
                yield machine
            if "cpu" in cgroup.folders and spec.size.cpus < len(os.sched_getaffinity(0)):
                confinement.unpin(cgroup)
        except BaseException:
            await asyncio.shield(machine.destroy())
            raise

    async def adopt(self, machine_id: str) -> Machine | None:
        footprint = self._footprints.load(GvisorRecord, machine_id)
        return GvisorMachine(footprint) if footprint and footprint.process else None


async def runsc_version(program: Path) -> str:
    try:
        return (await run_program([program, "--version"], deadline=30)).split()[2]
    except (ProgramError, IndexError) as error:
        raise EngineError(f"{program} does not answer as runsc does: {error}") from None
