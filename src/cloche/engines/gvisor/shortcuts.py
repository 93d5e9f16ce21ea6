"""Spares runsc two waits for the kernel's RCU, of about 10 ms each.

The kernel makes a process with several threads wait when it registers for membarrier, and when its
table of descriptors grows. Go programs have several threads from the start.
"""

from __future__ import annotations

import errno
import fcntl
import os
from functools import cache

from cloche.system import seccomp, seccomp_unsafe

_REGISTER_PRIVATE_EXPEDITED = 16
WARNING = "MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED"


@cache
def refuse_membarrier_registration() -> None:
    """For this thread and all that it starts. If that can't be done, runsc is only slower.

    Every start of runsc registers, three times for a sandbox, though only its KVM platform has a
    use for it. When refused, it logs WARNING and goes on.
    """
    refusal = seccomp.Answer("membarrier", errno.EINVAL, 0, _REGISTER_PRIVATE_EXPEDITED)
    seccomp_unsafe.put_on(seccomp.compile_filter([refusal]))


@cache
def high_descriptor() -> int:
    """/dev/null, above the 256 to which runsc moves the guest's stdio.

    A process that inherits it starts with a table that is large enough.
    """
    with open(os.devnull, "rb") as null:
        return fcntl.fcntl(null, fcntl.F_DUPFD_CLOEXEC, 500)
