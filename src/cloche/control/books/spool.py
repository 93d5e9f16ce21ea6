"""Gets items into the store exactly once, without making a request wait for it.

An item is appended to a numbered file at once, which outlives the server. The transaction that
takes a file's items in also notes its number, so the next server knows which to take again.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from cloche.control.books.marks import mark, set_mark
from cloche.control.store import NOT_TAKEN, Lock, Store
from cloche.system.tasks import Tasks, repeat, to_its_end

Item = dict[str, Any]
Fold = Callable[[sa.Connection, list[Item]], None]
_FORMAT, _DELAY, _MOST_HELD = 1, 1, 200_000
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Place:
    folder: Path
    host_id: str


class Spool:
    def __init__(self, store: Store, place: Place, name: str, fold: Fold) -> None:
        self._store, self._folder, self._fold = store.lane("books"), place.folder, fold
        self._prefix, self._lock = f"{name}.{_FORMAT}.", Lock(name)
        self._mark = self._prefix + place.host_id * store.is_shared
        self._items: list[Item] = []
        self._files: list[Path] = []
        self._number = self._dropped = 0
        self._unsure: dict[int, int] = {}
        """How many items each failed write had. It may have been committed all the same."""
        self._fd: int | None = None
        self._turn, self._has_items, self._tasks = asyncio.Lock(), asyncio.Event(), Tasks()

    async def open(self) -> None:
        with contextlib.suppress(OSError):
            self._folder.mkdir(exist_ok=True)
        done = await self._store.write(lambda connection: mark(connection, self._mark)) or 0
        found = {int(each.suffix[1:]): each for each in self._folder.glob(f"{self._prefix}[0-9]*")}
        for number in sorted(each for each in found if each > done):
            for line in found[number].read_bytes().splitlines():
                # A full disk or a power cut can leave half of one.
                with contextlib.suppress(ValueError):
                    self._items.append(json.loads(line))
        self._files, self._number = list(found.values()), max([done, *found]) + 1
        self._has_items.set()
        self._tasks.spawn(repeat(self._keep_up, 0))

    def add(self, item: Item, *, can_be_lost: bool = False) -> None:
        if len(self._items) >= _MOST_HELD:
            self._dropped += 1
            return
        self._items.append(item)
        self._has_items.set()
        if not can_be_lost:
            with contextlib.suppress(OSError):
                if self._fd is None:
                    path = self._folder / f"{self._prefix}{self._number}"
                    self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
                    self._files.append(path)
                os.write(self._fd, b"\n" + json.dumps(item).encode())

    async def _keep_up(self) -> None:
        await self._has_items.wait()
        await asyncio.sleep(_DELAY)
        await self.flush()

    async def flush(self) -> None:
        """On a full disk or in an outage, the items wait for the next try."""
        async with self._turn:
            self._has_items.clear()
            if self._items:
                await to_its_end(self._flush())

    async def _flush(self) -> None:
        items, files, number = self._items, self._files, self._number
        self._items, self._files, self._number = [], [], number + 1
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

        def write(connection: sa.Connection) -> None:
            done = mark(connection, self._mark) if self._unsure else None
            if fresh := items[self._unsure.get(done or 0, 0) :]:
                self._fold(connection, fresh)
            set_mark(connection, self._mark, number)

        try:
            await self._store.write(write, lock=self._lock)
        except (*NOT_TAKEN, sa.exc.OperationalError):
            self._items[:0], self._files[:0] = items, files
            self._unsure[number] = len(items)
            self._has_items.set()
            return
        self._unsure.clear()
        for each in files:
            each.unlink(missing_ok=True)
        if dropped := self._dropped:
            log.error(
                "%d items of %s were dropped while the store took none", dropped, self._prefix
            )
            self._dropped = 0

    async def close(self) -> None:
        await self._tasks.drain(0)
        await self.flush()
