"""What the soak looks at from outside: the server's holdings, and a quiet neighbour."""

from __future__ import annotations

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from cloche import Sandbox, Snapshot
from cloche.bench.rows import timed
from cloche.engines.footprint import MachineRecord
from cloche.home import Home
from cloche.system.processes_unsafe import children_of, kib_fields
from cloche.system.storage import read_record

_GAP = 0.1


def memory_mib(server: int) -> float:
    return kib_fields(f"/proc/{server}/status")["RssAnon"] / 2**20


@dataclass(frozen=True)
class Holdings:
    """Precondition: the server has no pool."""

    home: Home
    server: int

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.server}/fd"))

    def cgroups_above(self) -> set[Path]:
        """Those that the machines' are made in. Precondition: none is being made or removed."""
        records = (
            read_record(MachineRecord, it) for it in self.home.machines.glob("*/machine.json")
        )
        return {folder.parent for each in records for folder in each.cgroup_folders.values()}

    def errors_logged(self) -> int:
        logs = self.home.root.glob(f"{self.home.log.name}*")
        return sum(
            len(re.findall(' ERROR |"level": "error"|Traceback', each.read_text())) for each in logs
        )

    def leftovers(self, machines: set[str], above: set[Path]) -> list[str]:
        """With the cgroups of these machines. Precondition: all has been deleted."""
        home, mounts = self.home, Path("/proc/self/mountinfo").read_text(errors="replace")
        folders = (home.machines, home.sandboxes, home.snapshots, home.scratch)
        found = [str(path) for folder in folders for path in folder.glob("*")]
        found += [each.id for each in Sandbox.list()] + [each.id for each in Snapshot.list()]
        found += [f"process {pid}" for pid in children_of(self.server)]
        found += [line for line in mounts.splitlines() if f"{home.root}/" in line]
        cgroups = (path for it in above for path in it.glob("cloche-*"))
        return found + [str(path) for path in cgroups if path.name in machines]


def neighbours_times(sandbox_id: str, until: Path) -> list[float]:
    """Milliseconds for each command. For a process of its own, which no other work holds up."""
    box, times, starter = Sandbox.get(sandbox_id), [], os.getppid()
    while not until.exists() and os.getppid() == starter:
        times.append(1000 * timed(lambda: box.run(["true"], check=True)))
        time.sleep(_GAP)
    return times
