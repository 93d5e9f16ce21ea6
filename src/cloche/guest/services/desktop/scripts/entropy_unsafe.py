"""Makes Chromium ask the kernel for every random number, so that no two copies draw the same.

Its BoringSSL trusts a generator in its own memory wherever MADV_WIPEONFORK would tell it of a
fork(). A copy of the whole machine is no fork(), and would repeat its TLS keys. So that advice is
made to fail, as it does under gVisor.
"""

from __future__ import annotations

import ctypes
import errno
import mmap
import os
import struct
from collections.abc import Callable

_WIPEONFORK, _MADVISE = 18, {"x86_64": 28, "aarch64": 233}
_LOAD, _IF_EQUAL, _RETURN, _NUMBER, _THIRD_ARGUMENT = 0x20, 0x15, 0x06, 0, 32
_FAIL, _ALLOW = 0x50000, 0x7FFF0000
_NO_NEW_PRIVS, _SET_SECCOMP, _FILTER = 38, 22, 2


def without_fork_detection() -> Callable[[], None] | None:
    """What a child calls before it runs Chromium, if this kernel needs it."""
    try:
        with mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE) as page:
            page.madvise(_WIPEONFORK)
    except OSError:
        return None
    steps = [
        (_LOAD, 0, 0, _NUMBER),
        (_IF_EQUAL, 0, 3, _MADVISE[os.uname().machine]),
        (_LOAD, 0, 0, _THIRD_ARGUMENT),
        (_IF_EQUAL, 0, 1, _WIPEONFORK),
        (_RETURN, 0, 0, _FAIL | errno.EINVAL),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
    prctl = ctypes.CDLL(None).prctl

    def install() -> None:
        program = struct.pack("HP", len(steps), ctypes.addressof(code))
        if prctl(_NO_NEW_PRIVS, 1, 0, 0, 0) or prctl(_SET_SECCOMP, _FILTER, program):
            raise OSError("the kernel takes no seccomp filter")

    return install
