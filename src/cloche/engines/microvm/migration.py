"""Saves and loads a machine by QEMU's own migration, to and from a file.

Memory is copied once while the guest runs, less the pages that its balloon driver says are free.
The guest stops only for the pages that it changed meanwhile, and for the switch of its disk.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
from pathlib import Path

import anyio

from cloche.engines.microvm.descriptors import CHECKPOINT_SET, Descriptors, name_of_set
from cloche.engines.microvm.events import Events
from cloche.engines.microvm.memory_file import START
from cloche.engines.microvm.monitor import NONSENSE, Message, Monitor, MonitorError

_OVER = ("completed", "failed", "cancelled")
URI = {"uri": f"file:{name_of_set(CHECKPOINT_SET)},offset={START}"}
# Bytes a second. QEMU looks at its limit every 100 ms.
_CRAWL, _UNLIMITED = 10, 1 << 50
_ANY_DOWNTIME = 2_000_000
_ABANDON_DEADLINE = 120
_HINT_POLL, _MOST_HINT_POLLS = 0.02, 100


class Migration:
    # multifd writes runs of pages at once, where QEMU would else write each by itself.
    CAPABILITIES = ("events", "mapped-ram", "multifd", "pause-before-switchover")

    def __init__(self, monitor: Monitor, events: Events) -> None:
        self._monitor, self._events = monitor, events

    async def save(self, path: Path, disk_switch: Message, *, live: bool) -> None:
        """A guest that has named its free pages takes them back afterwards, in each clone too.

        That changes the kernel's record of each, a 64th of the memory. So a template, for which
        nobody is waiting, is saved standing still.
        """
        call = self._monitor.call
        try:
            if not live:
                await call("stop")
            await self._begin("migrate", path, os.O_WRONLY | os.O_CREAT, crawling=live)
            if live:
                await self._await_hints()
                await call("migrate-set-parameters", {"max-bandwidth": _UNLIMITED})
            await self._after_one_pass()
            await self._reach("pre-switchover")
            await asyncio.gather(
                call("blockdev-snapshot", disk_switch),
                call("migrate-continue", {"state": "pre-switchover"}),
            )
            await self._reach("completed")
            await self._go_on()
        except BaseException:
            with contextlib.suppress(MonitorError, *NONSENSE):
                await asyncio.shield(self.abandon())
            raise

    async def load(self, path: Path) -> None:
        await self._begin("migrate-incoming", path, os.O_RDONLY)
        await self._reach("completed")
        await self._go_on()

    async def abandon(self) -> None:
        """Have the guest run, whatever a failure or a server's death left under way."""
        call = self._monitor.call
        with anyio.move_on_after(_ABANDON_DEADLINE):
            await call("migrate_cancel")
            while (await call("query-migrate")).get("status", "completed") not in _OVER:
                await asyncio.sleep(0.01)
            await self._go_on()

    async def _after_one_pass(self) -> None:
        """QEMU 10.0 stops the guest by itself then. Later ones go round until nothing changes."""
        events, waited_for = self._events, ("pre-switchover", *_OVER)
        await self._monitor.until(lambda: events.migration in waited_for or events.passes > 1)
        if events.migration not in waited_for:
            await self._monitor.call("migrate-set-parameters", {"downtime-limit": _ANY_DOWNTIME})

    async def _await_hints(self) -> None:
        """At full speed QEMU holds the lock that hints need, and so reads all the free pages."""
        before, still = None, 0
        for _ in range(_MOST_HINT_POLLS):
            await asyncio.sleep(_HINT_POLL)
            now = (await self._monitor.call("query-migrate")).get("ram", {}).get("remaining")
            before, still = now, still + 1 if now == before else 0
            if still == 2:
                return

    async def _go_on(self) -> None:
        # QEMU reports a migration's end a moment before it will hear of this.
        while (await self._monitor.call("query-status"))["status"] == "finish-migrate":
            await asyncio.sleep(0.001)
        await self._monitor.call("cont")
        with contextlib.suppress(MonitorError):
            await self._monitor.call("remove-fd", {"fdset-id": CHECKPOINT_SET})

    async def _begin(self, command: str, path: Path, flags: int, *, crawling: bool = False) -> None:
        call, self._events.migration, self._events.passes = self._monitor.call, None, 0
        wanted = [{"capability": name, "state": True} for name in self.CAPABILITIES]
        rate = _CRAWL if crawling else _UNLIMITED
        with Descriptors() as files:
            await asyncio.gather(
                call("migrate-set-capabilities", {"capabilities": wanted}),
                call("migrate-set-parameters", {"max-bandwidth": rate, "downtime-limit": 0}),
                call("add-fd", {"fdset-id": CHECKPOINT_SET}, [files.open(path, flags)]),
            )
        await call(command, URI)

    async def _reach(self, status: str) -> None:
        await self._monitor.until(lambda: self._events.migration in (status, *_OVER))
        if self._events.migration != status:
            report = await self._monitor.call("query-migrate")
            raise MonitorError(str(report.get("error-desc", self._events.migration))[:1000])
