"""Makes, finds again and clears away gVisor machines."""

from __future__ import annotations

import asyncio
import contextlib
import os
import secrets
from collections.abc import AsyncIterator, Collection
from pathlib import Path

from cloche.engines.gvisor import confinement, requirements
from cloche.engines.gvisor.machine import RECORD, GvisorMachine, MachineRecord, restoring
from cloche.engines.interface import Isolation, Machine, MachineSpec
from cloche.errors import EngineError
from cloche.system.cgroups import Cgroup
from cloche.system.programs import ProgramError, run_program
from cloche.system.storage import DamagedRecordError, full_disk_explained, read_record, remove_tree
from cloche.system.tasks import all_settled


class GvisorEngine:
    name = "gvisor"
    isolation: Isolation = "gvisor"

    def __init__(self, machines: Path, builds: Path, cgroup: Cgroup) -> None:
        self._machines, self._builds, self._cgroup = machines, builds, cgroup
        self._versions: dict[str, str] = {}

    async def check_host(self) -> None:
        await requirements.check_host()

    def has_build(self, build: str) -> bool:
        return (self._builds / build / "runsc").exists()

    async def version(self, build: str) -> str:
        if build not in self._versions:
            self._versions[build] = await runsc_version(self._builds / build / "runsc")
        return self._versions[build]

    async def boot(self, spec: MachineSpec) -> Machine:
        async with self._new(spec) as machine:
            await machine.launch(["run", "--detach"], spec.size.cpus)
        return machine

    async def restore(self, spec: MachineSpec, checkpoint: Path) -> Machine:
        async with self._new(spec) as machine:
            await machine.launch(restoring(checkpoint), self._cpus_for_restore(spec))
        return machine

    async def prepare(self, spec: MachineSpec) -> Machine:
        async with self._new(spec) as machine:
            await machine.launch(["create"], self._cpus_for_restore(spec))
        return machine

    def _cpus_for_restore(self, spec: MachineSpec) -> int:
        # The guest's CPU count is in the checkpoint. Pinned to one CPU, gVisor's system calls are
        # thirty times as slow, so that is done only where no quota can hold the limit.
        return max(spec.size.cpus, 2) if "cpu" in self._cgroup.folders else spec.size.cpus

    @contextlib.asynccontextmanager
    async def _new(self, spec: MachineSpec) -> AsyncIterator[GvisorMachine]:
        name = f"cloche-{secrets.token_hex(8)}"
        cgroup = self._cgroup.child(name)
        record = MachineRecord(
            runsc=self._builds / spec.build / "runsc",
            memory_mib=spec.size.memory_mib,
            cgroup_version=cgroup.version,
            cgroup_folders=cgroup.folders,
        )
        machine = GvisorMachine(self._machines / name, record)
        try:
            with full_disk_explained():
                machine.prepare(spec)
                yield machine
            if "cpu" in cgroup.folders and spec.size.cpus < len(os.sched_getaffinity(0)):
                confinement.unpin(cgroup)
        except BaseException:
            await asyncio.shield(machine.destroy())
            raise

    def _load(self, machine_id: str) -> GvisorMachine | None:
        folder = self._machines / machine_id
        try:
            return GvisorMachine(folder, read_record(MachineRecord, folder / RECORD))
        except (OSError, DamagedRecordError):
            return None

    def adopt(self, machine_id: str) -> Machine | None:
        machine = self._load(machine_id)
        return machine if machine and machine.find_process() else None

    async def sweep(self, keep: Collection[str]) -> None:
        names = os.listdir(self._machines) if self._machines.exists() else []
        await all_settled(self._clear(name) for name in names if name not in keep)

    async def _clear(self, name: str) -> None:
        if machine := self._load(name):
            machine.find_process()
            await machine.destroy()
        await remove_tree(self._machines / name)


async def runsc_version(program: Path) -> str:
    try:
        return (await run_program([program, "--version"], deadline=30)).split()[2]
    except (ProgramError, IndexError) as error:
        raise EngineError(f"{program} does not answer as runsc does: {error}") from None
