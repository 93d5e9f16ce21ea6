"""Calls the out-of-memory killer when Linux would rather page programs in and out for ever.

With no swap, the last memory that can be freed is the code that is running. Freeing it always
succeeds, so the kernel never counts itself out of memory.
"""

from __future__ import annotations

import os
import select

from cloche.guest.loop import Loop
from cloche.guest.small_files import read, tell

# All that wants to run has waited for memory for this many microseconds out of that many.
_STALLED = b"full 1000000 2000000\0"
_LITTLE_CACHE_KIB = 8 << 10


def watch(loop: Loop) -> None:
    os.write(trigger := os.open("/proc/pressure/memory", os.O_RDWR), _STALLED)
    loop.watch(trigger, select.EPOLLPRI, _relieve)


def _relieve() -> None:
    """A stall with a cache to spare is only a slow disk."""
    words = read("/proc/meminfo").split()
    cache = sum(int(words[words.index(key) + 1]) for key in (b"Active(file):", b"Inactive(file):"))
    if cache < _LITTLE_CACHE_KIB:
        tell("/proc/sysrq-trigger", "f")
