"""The memory of the snapshots last used, as engines read it. It spares the next use the work."""

from __future__ import annotations

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cloche.host.saves import unpack_memory
from cloche.system.storage import draft_folder, remove_tree
from cloche.system.tasks import Tasks, all_settled
from cloche.system.threads import in_saving_thread

KEPT_SECONDS, MOST_KEPT = 300, 4


@dataclass
class _Entry:
    path: Path | None = None
    users: int = 0
    making: asyncio.Lock = field(default_factory=asyncio.Lock)
    timer: asyncio.TimerHandle | None = None


class Unpacked:
    def __init__(self, folder: Path) -> None:
        self._folder, self._tasks = folder, Tasks()
        self._entries: dict[Path, _Entry] = {}

    @contextlib.asynccontextmanager
    async def memory_of(self, saved: Path) -> AsyncIterator[Path]:
        with self._using(saved) as entry:
            async with entry.making:
                if not entry.path:
                    async with draft_folder(self._folder) as draft:
                        await in_saving_thread(lambda: unpack_memory(saved, draft))
                        entry.path = self._taken(draft)
            yield entry.path

    def offer(self, saved: Path, plain: Path) -> None:
        with self._using(saved) as entry, contextlib.suppress(OSError):
            entry.path = entry.path or self._taken(plain)

    def _taken(self, plain: Path) -> Path:
        self._folder.mkdir(exist_ok=True)
        return plain.rename(self._folder / secrets.token_hex(8))

    @contextlib.contextmanager
    def _using(self, saved: Path) -> Iterator[_Entry]:
        entry = self._entries[saved] = self._entries.pop(saved, _Entry())
        entry.users += 1
        try:
            yield entry
        finally:
            entry.users -= 1
            if entry.timer:
                entry.timer.cancel()
            entry.timer = asyncio.get_running_loop().call_later(KEPT_SECONDS, self._expire, saved)
            for each in list(self._entries)[:-MOST_KEPT]:
                self._expire(each)

    def _expire(self, saved: Path) -> None:
        self._tasks.spawn(self.forget(saved))

    async def forget(self, saved: Path) -> None:
        """Unless it is in use."""
        if (entry := self._entries.get(saved)) and not entry.users:
            del self._entries[saved]
            if entry.timer:
                entry.timer.cancel()
            if entry.path:
                await remove_tree(entry.path)

    async def clear(self) -> None:
        await all_settled([self._tasks.drain(10), *map(self.forget, list(self._entries))])
        await remove_tree(self._folder)
