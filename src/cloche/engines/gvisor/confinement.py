"""Holds a machine to its size from outside: by cgroup, or by what is left without one."""

from __future__ import annotations

import contextlib
import itertools
import os

from cloche.engines.interface import MachineSpec
from cloche.system.cgroups import Cgroup

_turn = itertools.count()


def create_cgroup(cgroup: Cgroup, spec: MachineSpec, memory_bytes: int) -> None:
    # On the host, gVisor needs a stub process and about two threads for each guest process.
    cgroup.create(cpus=spec.size.cpus, memory_bytes=memory_bytes, tasks=4 * spec.max_tasks + 512)


def launcher(cgroup: Cgroup, cpus: int) -> list[str]:
    """What goes before the runsc command that makes a machine. Runs in the machine's folder.

    runsc takes the guest's CPU count from its own affinity, and the guest's memory size from
    /proc/meminfo, which the bundle's fstab therefore covers in a private mount namespace.
    """
    allowed = sorted(os.sched_getaffinity(0))
    first = next(_turn) * cpus
    chosen = {allowed[(first + step) % len(allowed)] for step in range(cpus)}
    steps = [*cgroup.steps_to_join(), "mount --no-mtab --all --fstab fstab", 'exec "$@"']
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    pinned = ["taskset", "-c", ",".join(map(str, chosen))] if len(chosen) < len(allowed) else []
    return [*pinned, "unshare", "--mount", *as_user, "sh", "-c", " && ".join(steps), "sh"]


def unpin(cgroup: Cgroup) -> None:
    """A quota holds the CPUs now, so the scheduler may choose which."""
    allowed = os.sched_getaffinity(0)
    for thread in cgroup.threads():
        with contextlib.suppress(OSError):
            os.sched_setaffinity(thread, allowed)
