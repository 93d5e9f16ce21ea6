"""A machine's memory limit: wide while it is saved or loaded, and tight the rest of the time.

gVisor's own heap holds about 3 KiB for each file that the guest has written. Saving or loading
takes four times that, and Go gives it back only minutes later.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator

from cloche.system.cgroups import Cgroup
from cloche.system.processes_unsafe import HostProcess, kib_fields, memfd_bytes

_ENGINE, _SLACK, _ROOM_TO_SAVE = 512 << 20, 256 << 20, 4 << 30
_POLL_WITHOUT_CGROUP, _POLL_WHILE_WIDE = 0.25, 10


class MemoryLimit:
    def __init__(self, cgroup: Cgroup, memory_mib: int) -> None:
        self._cgroup = cgroup
        # The agent needs time to notice a greedy command.
        self._guest = (memory_mib << 20) * 5 // 4
        self._tight = self._guest + _ENGINE
        self._now = self.wide = self._tight + _ROOM_TO_SAVE
        self._changing = asyncio.Lock()
        self._widened = asyncio.Event()
        self._killed = False

    def was_exceeded(self) -> bool:
        return self._killed or self._cgroup.ran_out_of_memory()

    @contextlib.asynccontextmanager
    async def widened(self) -> AsyncIterator[None]:
        async with self._changing:
            self._cgroup.limit_memory(self.wide, is_higher=True)
            self._now = self.wide
            self._widened.set()
            yield

    async def hold(self, process: HostProcess) -> None:
        """Runs for as long as the machine does."""
        while True:
            self._widened.clear()
            if self._now > self._tight and not self._changing.locked():
                await self._tighten(process.pid)
            if "memory" not in self._cgroup.folders:
                if _engine_bytes(process.pid) + memfd_bytes(process.pid) > self._now:
                    self._killed = True
                    process.kill()
                await asyncio.sleep(_POLL_WITHOUT_CGROUP)
            elif self._changing.locked():
                async with self._changing:
                    pass
            else:
                patience = _POLL_WHILE_WIDE if self._now > self._tight else None
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._widened.wait(), patience)

    async def _tighten(self, pid: int) -> None:
        wanted = max(self._tight, self._guest + _engine_bytes(pid) + _SLACK)
        async with self._changing:
            # The kernel first frees cached pages, which can take a while, or fail for now.
            with contextlib.suppress(OSError):
                if wanted < self._now:
                    await asyncio.to_thread(self._cgroup.limit_memory, wanted, is_higher=False)
                    self._now = wanted


def _engine_bytes(pid: int) -> int:
    try:
        return kib_fields(f"/proc/{pid}/status").get("RssAnon", 0)
    except OSError:
        return 0
