"""Brings the store and the host into agreement when a server starts, and when it ends."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence

from cloche.control.books.owners import Owner
from cloche.control.networks import Networks, Terms
from cloche.control.sandbox_rows import SandboxRows
from cloche.control.states import MOVED, States
from cloche.control.store import Row
from cloche.errors import ClocheError
from cloche.host.host import Host
from cloche.host.records import SandboxRecord

_AT_ONCE = 4
WAS_RUNNING = ("recovered", "shutdown", MOVED)
log = logging.getLogger(__name__)


class Recovery:
    def __init__(
        self,
        host: Host,
        rows: SandboxRows,
        states: States,
        networks: Networks,
        owners: dict[str, Owner],
    ) -> None:
        self._owners = owners
        self._host, self._rows, self._states, self._networks = host, rows, states, networks

    async def reconcile(self, found: Mapping[str, SandboxRecord]) -> list[Row]:
        """Whatever was half made or half deleted was never acknowledged, and goes."""
        for row in await self._rows.on_this_host():
            self._owners[row.id] = Owner(row.team_id, row.key_id, row.name, row.tags)
        rows = await self._rows.sweep()
        for orphan in found.keys() - {row.id for row in rows}:
            await self._drop(orphan, found[orphan])
        for row in rows:
            self._networks.enrol(row.id, row.team_id, row.name, Terms.of(row))
            self._host.regrant(row.id)
            with contextlib.suppress(ClocheError):
                await self._follow(row, found.get(row.id))
        self._rows.remember(*(rows := await self._rows.on_this_host()))
        asleep = (r for r in rows if r.state != "running" and r.state_reason in WAS_RUNNING)
        self._states.tasks.spawn(for_each([row.id for row in asleep], self._wake))
        return rows

    async def _drop(self, key: str, record: SandboxRecord) -> None:
        if not record.saved or key not in self._host.sandboxes:
            return await self._host.delete(key)
        # The store may be from an older backup than this is.
        log.warning("sandbox %s is not in the store. What it saved is left on the disk", key)
        return await self._host.bury(self._host.sandbox(key), "lost")

    async def _follow(self, row: Row, record: SandboxRecord | None) -> None:
        if not record:
            lost = {"end_reason": "lost", "state_reason": "lost"}
            await self._rows.move([row.id], "failed", False, **lost)
            return
        is_newly_lost = record.end_reason == "lost" and row.state != "failed"
        if is_newly_lost and not row.throwaway and await self._states.bring_back(row.id):
            return
        if (row.state, row.state_reason) != (record.state, record.why or row.state_reason):
            await self._states.follow(row.id, record)

    async def _wake(self, key: str) -> None:
        await self._states.awake(key, self._host.sandbox(key).record.reason or "woken")

    async def pause_all(self) -> None:
        """The next server wakes them."""
        everyone = self._host.sandboxes.loaded.items()
        running = [key for key, each in everyone if each.record.state == "running"]
        await for_each(running, lambda key: self._states.pause(key, "shutdown"))


async def for_each(keys: Sequence[str], work: Callable[[str], Awaitable[None]]) -> None:
    async def worker() -> None:
        for key in waiting:
            try:
                await work(key)
            except ClocheError as error:
                log.error("sandbox %s: %s", key, error)

    waiting = iter(keys)
    await asyncio.gather(*(worker() for _ in range(_AT_ONCE)))
