"""Puts a seccomp filter on. Uses ctypes.

As a program, it takes a filter in hex and a command to become. So it imports nothing of Cloche.
"""

from __future__ import annotations

import ctypes
import os
import struct
import sys

_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _FILTER_MODE = 22, 38, 2
_INSTRUCTION_BYTES = 8


def put_on(steps: bytes) -> bool:
    """For this thread and all that it starts. Returns whether that could be done."""
    libc, code = ctypes.CDLL(None), ctypes.create_string_buffer(steps)
    if os.geteuid():
        libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    program = struct.pack("HP", len(steps) // _INSTRUCTION_BYTES, ctypes.addressof(code))
    return not libc.prctl(_PR_SET_SECCOMP, _FILTER_MODE, program, 0, 0)


def launcher(steps: bytes) -> list[str]:
    """What goes before a command that is to have the filter."""
    return [sys.executable, "-IS", __file__, steps.hex()]


if __name__ == "__main__":
    if not put_on(bytes.fromhex(sys.argv[1])):
        sys.exit("the kernel refuses a seccomp filter")
    os.execvp(sys.argv[2], sys.argv[2:])
