"""Reads what running sandboxes use, and posts the difference from the reading last posted."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.books.ledger import HOUR, POSTING, Postings
from cloche.control.books.owners import Owner
from cloche.control.books.spool import Item, Place, Spool
from cloche.control.store import Store
from cloche.host.host import Host
from cloche.host.readings import Reading

_TABLE, _HISTORY, _AT_ONCE = schema.meters, 120, 500


class Metering:
    def __init__(
        self,
        store: Store,
        place: Place,
        host: Host,
        owners: dict[str, Owner],
        postings: Callable[[], Postings],
    ) -> None:
        self._host, self._owners, self._postings = host, owners, postings
        self.spool = Spool(store, place, POSTING.name, self._fold)
        self.history: dict[str, deque[Reading]] = {}
        """The latest readings of each running sandbox's machine."""
        self._reading = asyncio.Lock()
        host.sandboxes.on_reading = self._take

    def _take(self, reading: Reading) -> None:
        key, owner = reading.sandbox_id, self._owners.get(reading.sandbox_id)
        if reading.edge:
            self.history.pop(key, None)
        if reading.edge != "last":
            self.history.setdefault(key, deque(maxlen=_HISTORY)).append(reading)
        item = {"reading": vars(reading), "owner": owner and vars(owner)}
        self.spool.add(item, can_be_lost=not reading.edge and len(self.history[key]) > 1)

    def cores_in_use(self, key: str) -> float:
        """Over the last second or more."""
        if not (history := self.history.get(key)):
            return 0
        earlier = (each for each in reversed(history) if each.time <= history[-1].time - 1)
        return cores_between(next(earlier, history[0]), history[-1])

    async def read(self, keys: Iterable[str] | None = None, *, older_than: float = 0) -> None:
        """Of these sandboxes, or of all. With `older_than`, only where the last reading is."""
        async with self._reading:
            loaded, stale = self._host.sandboxes.loaded, time.time() - older_than
            chosen = loaded if keys is None else loaded.keys() & keys
            fresh = {key for key, it in self.history.items() if older_than and it[-1].time > stale}
            boxes = [loaded[key] for key in chosen if key not in fresh]
            if running := {box: machine for box in boxes if (machine := box.machine)}:
                found = await asyncio.to_thread(
                    lambda: [b.reading_of(m) for b, m in running.items()]
                )
                for (box, machine), reading in zip(running.items(), found, strict=True):
                    if box.machine is machine:
                        self._take(reading)

    def _fold(self, connection: sa.Connection, items: list[Item]) -> None:
        keys, postings = list({each["reading"]["sandbox_id"] for each in items}), self._postings()
        meters: dict[str, Item] = {}
        for at in range(0, len(keys), _AT_ONCE):
            taken = _TABLE.delete().where(_TABLE.c.sandbox_id.in_(keys[at : at + _AT_ONCE]))
            meters |= {
                row.sandbox_id: row._asdict() for row in connection.execute(taken.returning(_TABLE))
            }
        for item in items:
            now = Reading(**item["reading"])
            last, owner = meters.pop(now.sandbox_id, None), item["owner"]
            if last and (before := Reading(**last["reading"])).machine_id == now.machine_id:
                if owner := owner or last["owner"]:
                    moment = max(now.time, before.time)
                    postings.add(
                        Owner(**owner), now.sandbox_id, moment, **used_between(before, now)
                    )
                now = replace(now, cpu_seconds=max(now.cpu_seconds, before.cpu_seconds))
            if now.edge != "last":
                meters[now.sandbox_id] = {
                    "sandbox_id": now.sandbox_id,
                    "reading": vars(now),
                    "owner": owner,
                }
        if meters:
            connection.execute(_TABLE.insert(), list(meters.values()))
        postings.write(connection)


def cores_between(before: Reading, now: Reading) -> float:
    seconds = now.time - before.time
    return max(now.cpu_seconds - before.cpu_seconds, 0) / seconds if seconds > 0 else 0


def used_between(before: Reading, now: Reading) -> dict[str, float]:
    seconds = max(now.time - before.time, 0)
    counts = ("cpu_seconds", "bytes_in", "bytes_out")
    gib = (before.memory_bytes + now.memory_bytes) / 2 / 2**30
    used = {name: max(getattr(now, name) - getattr(before, name), 0) for name in counts}
    return used | {"running_seconds": seconds, "memory_gib_hours": gib * seconds / HOUR}
