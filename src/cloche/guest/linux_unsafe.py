"""System calls that the standard library lacks, through ctypes."""

from __future__ import annotations

import ctypes
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)

MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC = 1, 0x20, 0x1000, 0x4000
_MNT_DETACH, _RLIMIT_NPROC, _RLIMIT_NOFILE, _PR_SET_CHILD_SUBREAPER = 2, 6, 7, 36
_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4
_CLONE_NEWNET = 0x40000000
_SETGROUPS, _SETRESGID, _SETRESUID, _PIVOT_ROOT = {
    "x86_64": (116, 119, 117, 155),
    "aarch64": (159, 149, 147, 41),
}[os.uname().machine]
_SYSINFO = struct.Struct("l3L6LH")


def _checked(result: int, path: str | None = None) -> int:
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number), path)
    return result


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    words = (os.fsencode(source), os.fsencode(target), kind.encode())
    _checked(_libc.mount(*words, ctypes.c_ulong(flags), options.encode()), target)


def unmount(target: str) -> None:
    _checked(_libc.umount2(os.fsencode(target), _MNT_DETACH), target)


def enter_root(path: str) -> None:
    """Make a mount the root, and detach the old root."""
    os.chdir(path)
    _checked(_libc.syscall(_PIVOT_ROOT, b".", b"."), path)
    unmount(".")
    os.chdir("/")


def set_real_ids(uid: int, gid: int, groups: list[int]) -> None:
    """For this thread alone (libc's wrappers change them all). Its effective ids stay root's."""
    _checked(_libc.syscall(_SETGROUPS, len(groups), struct.pack(f"{len(groups)}I", *groups)))
    _checked(_libc.syscall(_SETRESGID, gid, 0, 0))
    _checked(_libc.syscall(_SETRESUID, uid, 0, 0))


def limit_tasks_per_user(count: int) -> None:
    """For all that this process starts. Root is exempt."""
    _checked(_libc.setrlimit(_RLIMIT_NPROC, struct.pack("2L", count, count)))


def limit_open_files(count: int) -> None:
    _checked(_libc.setrlimit(_RLIMIT_NOFILE, struct.pack("2L", count, count)))


def stay_in_memory() -> None:
    """Each page that this process has touched, or will. Its children are not bound."""
    _checked(_libc.mlockall(_MCL_CURRENT | _MCL_FUTURE | _MCL_ONFAULT))


def adopt_orphans() -> None:
    _checked(_libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))


def pressure() -> tuple[int, int, int]:
    """Total and free bytes of memory, and the number of processes and threads."""
    buffer = ctypes.create_string_buffer(128)
    _checked(_libc.sysinfo(buffer))
    fields = _SYSINFO.unpack_from(buffer)
    return fields[4], fields[5], fields[10]


def inotify_open() -> int:
    return _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))


def inotify_add(fd: int, path: str, mask: int) -> int:
    return _checked(_libc.inotify_add_watch(fd, os.fsencode(path), mask), path)


def leave_network() -> None:
    """For a new network namespace. This thread alone moves."""
    _checked(_libc.unshare(_CLONE_NEWNET))


def enter_network(fd: int) -> None:
    _checked(_libc.setns(fd, _CLONE_NEWNET))
