"""What a machine of any engine holds on the host: a folder, a cgroup and a process."""

from __future__ import annotations

import asyncio
import contextlib
import os
import secrets
from collections.abc import Collection
from pathlib import Path
from typing import Generic, TypeVar

from cloche.system.cgroups import Cgroup
from cloche.system.orphans import orphans
from cloche.system.processes_unsafe import (
    HostProcess,
    birth,
    cpu_seconds,
    removed_bytes,
    resident_bytes,
    with_argument,
)
from cloche.system.storage import (
    DamagedRecordError,
    Record,
    dump_record,
    read_record,
    remove_tree,
    share_of_disk,
    write_file,
)
from cloche.system.tasks import all_settled

_RECORD = "machine.json"
_HELPERS_END_WITHIN = 1


class MachineRecord(Record):
    """Written before anything else is acquired, so that a later server can free it all."""

    cgroup_version: int
    cgroup_folders: dict[str, Path]
    pid: int | None = None
    birth: str | None = None


R = TypeVar("R", bound=MachineRecord)


class Footprint(Generic[R]):
    """Every program that is started for the machine has its id as an argument."""

    def __init__(self, folder: Path, record: R) -> None:
        self.id, self.folder, self.record = folder.name, folder, record
        self.cgroup = Cgroup(record.cgroup_version, record.cgroup_folders)
        self.process: HostProcess | None = None
        self._freed = asyncio.Lock()

    def create(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True)
        self._save()

    def take_process(self, pid: int) -> bool:
        """Returns whether it still runs."""
        self.record.pid, self.record.birth = pid, birth(pid)
        if found := self.find_process():
            self._save()
        return found

    def find_process(self) -> bool:
        pid = self.record.pid
        with contextlib.suppress(ProcessLookupError):
            if pid and self.record.birth:
                process = HostProcess(pid)
                if birth(pid) == self.record.birth:
                    self.process = process
                    return True
                process.close()
        return False

    def cpu_seconds(self) -> float:
        if (counted := self.cgroup.cpu_seconds()) is not None:
            return counted
        return cpu_seconds(self.process.pid) if self.process else 0

    def memory_bytes(self) -> int:
        if (counted := self.cgroup.memory_bytes()) is not None:
            return counted
        return resident_bytes(self.process.pid) if self.process else 0

    def disk_bytes(self) -> int:
        """gVisor's disks are files that it has opened and removed."""
        removed = removed_bytes(self.process.pid, self.id) if self.process else 0
        return share_of_disk(self.folder) + removed

    async def free(self) -> None:
        async with self._freed:
            # It is process 1 of a pid namespace, so whatever it started ends with it.
            for process in [self.process] if self.process else self._strays():
                process.kill()
                await process.wait()
            await self._remove_cgroup()
            # Its helpers end after it does. They have by now, unless there is no cgroup to say so.
            orphans.reap()
            asyncio.get_running_loop().call_later(_HELPERS_END_WITHIN, orphans.reap)
            await remove_tree(self.folder)

    def _strays(self) -> list[HostProcess]:
        """A launch that was cut short recorded no pid."""
        found = []
        for pid in with_argument(self.id):
            with contextlib.suppress(ProcessLookupError):
                found.append(HostProcess(pid))
        return found

    async def _remove_cgroup(self) -> None:
        for attempt in range(50):
            try:
                return self.cgroup.remove()
            except OSError:
                await asyncio.sleep(0.004 * attempt)
        return self.cgroup.remove()

    def _save(self) -> None:
        write_file(self.folder / _RECORD, dump_record(self.record), durable=False)


class Footprints:
    """Those of all engines' machines, in one folder and below one cgroup."""

    def __init__(self, folder: Path, cgroup: Cgroup) -> None:
        self._folder, self.cgroup = folder, cgroup

    def new(self, kind: type[R], **fields: object) -> Footprint[R]:
        name = f"cloche-{secrets.token_hex(8)}"
        cgroup = self.cgroup.child(name)
        fields |= {"cgroup_version": cgroup.version, "cgroup_folders": cgroup.folders}
        return Footprint(self._folder / name, kind.model_validate(fields))

    def load(self, kind: type[R], machine_id: str) -> Footprint[R] | None:
        folder = self._folder / machine_id
        try:
            found = Footprint(folder, read_record(kind, folder / _RECORD))
        except (OSError, DamagedRecordError):
            return None
        found.find_process()
        return found

    async def sweep(self, keep: Collection[str]) -> None:
        """Free all others that earlier servers left, half-made ones too."""
        names = os.listdir(self._folder) if self._folder.exists() else []
        await all_settled(self._clear(name) for name in names if name not in keep)

    async def _clear(self, name: str) -> None:
        if found := self.load(MachineRecord, name):
            await found.free()
        await remove_tree(self._folder / name)
