"""Confines QEMU: no privileges, its own namespaces and cgroup, and no files but its own build."""

from __future__ import annotations

import errno
import os
from functools import cache
from pathlib import Path

from cloche.engines.microvm.descriptors import Descriptors
from cloche.system.cgroups import Cgroup
from cloche.system.seccomp import Answer, compile_filter

_UNUSED_ID, _NOBODY = 2_000_000_000, 65534
_NAMESPACES = ("ipc", "pid", "net", "uts", "cgroup")
BUILD = Path("/build")

# A clone's memory is a private mapping of a file that it must not change. QEMU gives freed pages
# back only if it could open that file for writing and punch holes in it. So it is told that both
# worked: the open, its only one without O_CLOEXEC, yields descriptor 0, which is the file,
# read-only. What frees the pages is the madvise that follows.
_PRETENCE = (Answer("openat", 0, 2, os.O_RDWR), Answer("fallocate", 0, 0, 0))
MEMORY_FILE = "/standard-input"
# On top of QEMU's own filter. Under an ordinary user QEMU owns the files that it shares, and could
# change their modes and flags through a read-only descriptor. The rest it has no need of.
_FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR, _FS_IOC_ENABLE_VERITY = 0x40086602, 0x401C5820, 0x40806685
_REFUSED = (
    Answer("openat", errno.EROFS, 2, os.O_ACCMODE | os.O_TRUNC, any_bit=True),
    *(
        Answer("ioctl", errno.EPERM, 1, request)
        for request in (_FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR, _FS_IOC_ENABLE_VERITY)
    ),
    *(
        Answer(call, errno.ENOSYS)
        for call in (
            *("fchmod", "fchmodat", "fchmodat2", "fchown", "fchownat", "utimensat", "futimesat"),
            *("fsetxattr", "setxattrat", "fremovexattr", "removexattrat", "file_setattr"),
            *("openat2", "socket", "io_uring_setup", "keyctl", "add_key", "request_key"),
            *("ptrace", "bpf", "perf_event_open", "userfaultfd"),
        )
    ),
)


def bundled(folder: Path, program: str) -> list[str]:
    return [str(folder / "ld.so"), "--library-path", str(folder), str(folder / program)]


def system_call_filter() -> bytes:
    return compile_filter([*_PRETENCE, *_REFUSED])


def command(build: Path, cgroup: Cgroup, files: Descriptors, report: int) -> list[str]:
    """What goes before QEMU's arguments. bwrap writes QEMU's pid to `report`, as JSON."""
    files.callback(os.close, rules := os.memfd_create("seccomp"))
    os.pwrite(rules, system_call_filter(), 0)
    argv = ["/bin/sh", "-c", " && ".join([*cgroup.steps_to_join(), 'exec "$@"']), "sh"]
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
