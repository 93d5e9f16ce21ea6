"""Confines QEMU: no privileges, its own namespaces and cgroup, and no files but its own build."""

from __future__ import annotations

import os
import shlex
from functools import cache
from pathlib import Path

from cloche.engines.microvm.descriptors import Descriptors
from cloche.system import seccomp
from cloche.system.cgroups import Cgroup

_UNUSED_ID, _NOBODY = 2_000_000_000, 65534
_NAMESPACES = ("ipc", "pid", "net", "uts", "cgroup")
BUILD = Path("/build")

# A clone's memory is a private mapping of a file that it must not change. QEMU gives freed pages
# back only if it could open that file for writing and punch holes in it. So it is told that both
# worked: the open, its only one without O_CLOEXEC, yields descriptor 0, which is the file,
# read-only. What frees the pages is the madvise that follows.
_PRETENCE = (seccomp.Answer("openat", 2, os.O_RDWR, 0), seccomp.Answer("fallocate", 0, 0, 0))
MEMORY_FILE = "/standard-input"


def bundled(folder: Path, program: str) -> list[str]:
    return [str(folder / "ld.so"), "--library-path", str(folder), str(folder / program)]


def command(build: Path, cgroup: Cgroup, files: Descriptors, report: int) -> list[str]:
    """What goes before QEMU's arguments. bwrap writes QEMU's pid to `report`, as JSON."""
    files.callback(os.close, rules := os.memfd_create("seccomp"))
    os.pwrite(rules, seccomp.compile_filter(_PRETENCE), 0)
    steps = [f"echo 0 > {shlex.quote(str(path))}" for path in cgroup.entry_files()]
    argv = ["/bin/sh", "-c", " && ".join([*steps, 'exec "$@"']), "sh"]
    argv += [*bundled(build / "tools", "bwrap"), *(f"--unshare-{kind}" for kind in _NAMESPACES)]
    argv += ["--as-pid-1", "--new-session", "--clearenv", "--hostname", "qemu"]
    argv += ["--ro-bind", str(build), str(BUILD), "--remount-ro", "/", "--chdir", "/"]
    argv += ["--seccomp", str(files.give(rules)), "--info-fd", str(files.give(report))]
    if os.geteuid():
        argv += ["--unshare-user"]
    else:
        argv += [*bundled(BUILD / "tools", "setpriv"), "--clear-groups", "--bounding-set=-all"]
        argv += ["--inh-caps=-all", f"--reuid={_own_id()}", f"--regid={_own_id()}"]
    return [*argv, *bundled(BUILD / "qemu", "qemu-system")]


@cache
def _own_id() -> int:
    """Daemons that run as nobody could read QEMU's memory, but a container may have no other."""
    for name in ("uid_map", "gid_map"):
        rows = [
            [*map(int, row.split())] for row in Path("/proc/self", name).read_text().splitlines()
        ]
        if not any(first <= _UNUSED_ID < first + count for first, _, count in rows):
            return _NOBODY
    return _UNUSED_ID
