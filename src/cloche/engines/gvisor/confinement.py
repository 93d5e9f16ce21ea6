"""Holds a machine to its size from outside: by cgroup, or by what is left without one."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import stat

from cloche.engines.interface import HostFolder, MachineSpec
from cloche.system import seccomp, seccomp_unsafe
from cloche.system.cgroups import Cgroup

_turn = itertools.count()
# runsc writes to a host folder as root, so a guest could leave a setuid program there.
_NO_SET_ID = [
    seccomp.Answer(call, errno.EPERM, mode, stat.S_ISUID | stat.S_ISGID, any_bit=True)
    for call, mode in {
        "fchmod": 1,
        "fchmodat": 2,
        "fchmodat2": 2,
        "mknodat": 2,
        "openat": 3,
    }.items()
]


def create_cgroup(cgroup: Cgroup, spec: MachineSpec, memory_bytes: int) -> None:
    # On the host, gVisor needs a stub process and about two threads for each guest process.
    cgroup.create(cpus=spec.size.cpus, memory_bytes=memory_bytes, tasks=4 * spec.max_tasks + 512)


def launcher(cgroup: Cgroup, cpus: int, spec: MachineSpec) -> list[str]:
    """What goes before the runsc command that makes a machine. Runs in the machine's folder.

    runsc takes the guest's CPU count from its own affinity, and the guest's memory size from
    /proc/meminfo, which the bundle's fstab therefore covers in a private mount namespace.
    """
    allowed = sorted(os.sched_getaffinity(0))
    first = next(_turn) * cpus
    chosen = {allowed[(first + step) % len(allowed)] for step in range(cpus)}
    steps = [*cgroup.steps_to_join(), "mount --no-mtab --all --fstab fstab", 'exec "$@"']
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    prefix = ["taskset", "-c", ",".join(map(str, chosen))] if len(chosen) < len(allowed) else []
    if any(isinstance(each, HostFolder) and not each.read_only for each in spec.mounts):
        prefix += seccomp_unsafe.launcher(seccomp.compile_filter(_NO_SET_ID))
    return [*prefix, "unshare", "--mount", *as_user, "sh", "-c", " && ".join(steps), "sh"]


def unpin(cgroup: Cgroup) -> None:
    """A quota holds the CPUs now, so the scheduler may choose which."""
    allowed = os.sched_getaffinity(0)
    for thread in cgroup.threads():
        with contextlib.suppress(OSError):
            os.sched_setaffinity(thread, allowed)
