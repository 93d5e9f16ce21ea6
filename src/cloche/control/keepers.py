"""Looks after running sandboxes: idle sleep, automatic snapshots and their volumes.

A sandbox that needs none of these has no task and no timer.
"""

from __future__ import annotations

import asyncio
import logging
from functools import partial

from cloche.control import idleness
from cloche.control.lifecycle_options import AutoSnapshots
from cloche.control.saving import Saving
from cloche.control.states import States
from cloche.control.store import Row
from cloche.control.turns import Turns
from cloche.control.volumes import Volumes
from cloche.errors import ClocheError
from cloche.host.host import Host
from cloche.system.tasks import Chore, Tasks

_SHORTEST_LOOK, _LONGEST_LOOK, _AFTER_A_FAILURE = 0.3, 15, 10
log = logging.getLogger(__name__)


class Keepers:
    def __init__(
        self, host: Host, states: States, turns: Turns, saving: Saving, volumes: Volumes
    ) -> None:
        self._host, self._states, self._turns = host, states, turns
        self._saving, self._volumes = saving, volumes
        self._settings = host.config.lifecycle
        self._kept: dict[str, tuple[object, list[asyncio.Task[None]]]] = {}
        self._tasks, self._is_closed = Tasks(), False

    def review(self, row: Row) -> None:
        """After any change to the row."""
        terms = (row.state, row.idle_timeout, row.auto_snapshots)
        if self._kept.get(row.id, (None,))[0] == terms:
            return
        self.forget(row.id)
        if row.state == "running" and not self._is_closed and (chores := self._chores(row)):
            self._kept[row.id] = terms, [self._tasks.spawn(_repeat(row.id, *c)) for c in chores]

    def _chores(self, row: Row) -> list[tuple[Chore, float]]:
        chores: list[tuple[Chore, float]] = []
        if row.auto_snapshots:
            settings = AutoSnapshots.model_validate(row.auto_snapshots)
            chores.append((partial(self._saving.take_automatic, row, settings), settings.interval))
        if self._volumes.is_writer(row.id):
            sync = partial(self._states.sync_volumes, row.id)
            chores.append((sync, self._settings.volume_sync_interval))
        if timeout := row.idle_timeout:
            # Some looks must fall between two saves, whose own work would pass for the guest's.
            look = min(timeout / 4, _LONGEST_LOOK, *(interval / 3 for _, interval in chores))
            chores.append((partial(self._look, row.id, timeout, max(look, _SHORTEST_LOOK)), 0))
        return chores

    async def _look(self, key: str, timeout: float, seconds: float) -> None:
        sandbox = self._host.sandbox(key)
        saves = sandbox.checkpoints
        was_alone = not self._turns.is_busy(key)
        is_busy = await idleness.busy_among([sandbox], seconds, self._settings.idle_cpu)
        if was_alone and not self._turns.is_busy(key) and saves == sandbox.checkpoints:
            if is_busy:
                sandbox.activity.touch()
            elif sandbox.quiet_for() >= timeout:
                await self._states.pause(key, "idle", timeout)

    def forget(self, key: str) -> None:
        for task in self._kept.pop(key, (None, []))[1]:
            task.cancel()

    async def close(self) -> None:
        self._is_closed = True
        await self._tasks.drain(0)


async def _repeat(key: str, chore: Chore, interval: float) -> None:
    while True:
        await asyncio.sleep(interval)
        try:
            await chore()
        except ClocheError as error:
            log.warning("%s could not be saved or put to sleep: %s", key, error)
            await asyncio.sleep(max(_AFTER_A_FAILURE - interval, 0))
