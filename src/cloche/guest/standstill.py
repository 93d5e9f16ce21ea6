"""Keeps processes still across a checkpoint, in a sandbox that can write to a host folder.

A copy that is made only to read the files from would otherwise write to that folder too.
"""

from __future__ import annotations

import os
import time

from cloche.guest.family import signal_all
from cloche.guest.small_files import read

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_SIGCONT, _SIGSTOP, _PATIENCE = 18, 19, 2


def _moving() -> Iterator[int]:
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdigit()):
        state = read(f"/proc/{pid}/stat").rpartition(b") ")[2][:1]
        if pid != os.getpid() and state not in (b"", b"T", b"t", b"Z", b"X"):
            yield pid


class Standstill:
    """Parents stop first and go on last, so that no shell sees its job stopped."""

    def __init__(self) -> None:
        self.is_needed = False
        self._stopped: dict[int, None] = {}

    def begin(self) -> None:
        give_up = time.monotonic() + _PATIENCE
        while self.is_needed and time.monotonic() < give_up and (moving := list(_moving())):
            for pid in moving:
                self._stopped[pid] = None
                signal_all({pid}, _SIGSTOP)
            time.sleep(0.001)

    def end(self) -> None:
        while self._stopped:
            signal_all({self._stopped.popitem()[0]}, _SIGCONT)

    def forget(self) -> None:
        self._stopped.clear()
