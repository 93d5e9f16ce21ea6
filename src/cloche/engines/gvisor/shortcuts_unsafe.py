"""Spares runsc two waits for the kernel's RCU, of about 10 ms each. Uses ctypes.

The kernel makes a process with several threads wait when it registers for membarrier, and when its
table of descriptors grows. Go programs have several threads from the start.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import struct
from functools import cache

from cloche.system import seccomp

_libc = ctypes.CDLL(None, use_errno=True)
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _FILTER_MODE = 22, 38, 2
_REGISTER_PRIVATE_EXPEDITED = 16
WARNING = "MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED"


@cache
def refuse_membarrier_registration() -> None:
    """For this thread and all that it starts. If that can't be done, runsc is only slower.

    Every start of runsc registers, three times for a sandbox, though only its KVM platform has a
    use for it. When refused, it logs WARNING and goes on.
    """
    refusal = seccomp.Answer("membarrier", errno.EINVAL, 0, _REGISTER_PRIVATE_EXPEDITED)
    code = ctypes.create_string_buffer(steps := seccomp.compile_filter([refusal]))
    if os.geteuid():
        _libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    program = struct.pack("HP", len(steps) // seccomp.INSTRUCTION_BYTES, ctypes.addressof(code))
    _libc.prctl(_PR_SET_SECCOMP, _FILTER_MODE, program, 0, 0)


@cache
def high_descriptor() -> int:
    """/dev/null, above the 256 to which runsc moves the guest's stdio.

    A process that inherits it starts with a table that is large enough.
    """
    with open(os.devnull, "rb") as null:
        return fcntl.fcntl(null, fcntl.F_DUPFD_CLOEXEC, 500)
