"""An engine leaves helpers behind as it detaches. Each holds a pid until it is waited for."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from cloche.system.processes_unsafe import adopt_orphans


class Orphans:
    def __init__(self) -> None:
        self._are_ours = False
        self._awaited: set[int] = set()

    def take_charge(self) -> None:
        """Precondition: this process starts programs only through programs.py."""
        adopt_orphans()
        self._are_ours = True

    @contextlib.contextmanager
    def sparing(self, pid: int) -> Iterator[None]:
        """A child whose exit status is wanted, and is read within the block."""
        self._awaited.add(pid)
        try:
            yield
        finally:
            self._awaited.discard(pid)
            self.reap()

    def reap(self) -> None:
        """It stops at one that is spared, since the end of that block goes on from there."""
        with contextlib.suppress(ChildProcessError):
            while self._are_ours:
                ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                if not ended or ended.si_pid in self._awaited:
                    return
                os.waitpid(ended.si_pid, 0)


orphans = Orphans()
