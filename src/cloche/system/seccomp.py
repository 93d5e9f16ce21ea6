"""Seccomp filters that answer a few system calls themselves, and let all others through."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass

from cloche.system.architectures import ARM64, X86_64, native

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_AUDIT = {X86_64: 0xC000003E, ARM64: 0xC00000B7}
# On x86-64 and on arm64, which lacks the older forms.
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "add_key": (248, 217),
    "bpf": (321, 280),
    "fallocate": (285, 47),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "file_setattr": (469, 469),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "futimesat": (261, None),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "keyctl": (250, 219),
    "membarrier": (324, 283),
    "mknodat": (259, 33),
    "openat": (257, 56),
    "openat2": (437, 437),
    "perf_event_open": (298, 241),
    "ptrace": (101, 117),
    "removexattrat": (466, 466),
    "request_key": (249, 218),
    "setxattrat": (463, 463),
    "socket": (41, 198),
    "userfaultfd": (323, 282),
    "utimensat": (280, 88),
}


@dataclass(frozen=True)
class Answer:
    """The call is not made, and fails with `errno`, or returns 0 if that is 0.

    With an `argument`, only when that equals `value`, or with `any_bit` has one of its bits.
    """

    call: str
    errno: int
    argument: int | None = None
    value: int = 0
    any_bit: bool = False


def compile_filter(answers: Sequence[Answer]) -> bytes:
    """The first answer that fits is given."""
    steps = []
    for each in answers:
        if (number := _NUMBERS[each.call][native() == ARM64]) is None:
            continue
        # Each has an offset in the kernel's seccomp_data.
        checks = [(4, _IF_EQUAL, _AUDIT[native()]), (0, _IF_EQUAL, number)]
        if each.argument is not None:
            test = _IF_ANY_BIT if each.any_bit else _IF_EQUAL
            checks.append((16 + 8 * each.argument, test, each.value))
        for index, (offset, test, value) in enumerate(checks):
            past_the_answer = 2 * (len(checks) - index) - 1
            steps += [(_LOAD, 0, 0, offset), (test, 0, past_the_answer, value)]
        steps.append((_RETURN, 0, 0, _ERRNO | each.errno))
    return b"".join(struct.pack("HBBI", *step) for step in [*steps, (_RETURN, 0, 0, _ALLOW)])
