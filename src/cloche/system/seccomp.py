"""Seccomp filters that answer a few system calls themselves, and let all others through."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass

from cloche.system.architectures import ARM64, X86_64, native

_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_AUDIT = {X86_64: 0xC000003E, ARM64: 0xC00000B7}
_NUMBERS = {
    X86_64: {"membarrier": 324, "openat": 257, "fallocate": 285},
    ARM64: {"membarrier": 283, "openat": 56, "fallocate": 47},
}
INSTRUCTION_BYTES = 8


@dataclass(frozen=True)
class Answer:
    """When `call` has `value` as that argument it is not made. An `errno` of 0 returns 0."""

    call: str
    argument: int
    value: int
    errno: int


def compile_filter(answers: Sequence[Answer]) -> bytes:
    steps = []
    for each in answers:
        # Each is an offset in the kernel's seccomp_data, and what must be there.
        checks = [(4, _AUDIT[native()]), (0, _NUMBERS[native()][each.call])]
        checks.append((16 + 8 * each.argument, each.value))
        for index, (offset, value) in enumerate(checks):
            past_the_answer = 2 * (len(checks) - index) - 1
            steps += [(_LOAD, 0, 0, offset), (_JUMP_IF_EQUAL, 0, past_the_answer, value)]
        steps.append((_RETURN, 0, 0, _ERRNO | each.errno))
    return b"".join(struct.pack("HBBI", *step) for step in [*steps, (_RETURN, 0, 0, _ALLOW)])
