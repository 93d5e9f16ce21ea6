"""Snapshots: saved states by key, each safe from deletion while it is in use."""

from __future__ import annotations

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cloche.host.desktop.service import Desktop
from cloche.host.records import MEMORY, PROCESSES
from cloche.host.sandbox import Sandbox
from cloche.host.saves import MANIFEST, Manifest, Saves, is_packed, pack_memory
from cloche.host.unpacked import Unpacked
from cloche.system.storage import link_or_copy, remove_tree
from cloche.system.threads import in_saving_thread


@dataclass(frozen=True)
class Wish:
    """`earlier` names snapshots that a new one may share much with.

    Memory is packed, unless the snapshot is there to be restored fast and often.
    """

    memory: bool = True
    earlier: Sequence[str] = ()
    is_packed: bool = True
    will_be_used: bool = True
    keeps_profile: bool = True
    """Whether a browser is first given time to write its own."""


class Snapshots:
    def __init__(self, folder: Path, unpacked: Path, saves: Saves) -> None:
        self._folder, self.saves, self.unpacked = folder, saves, Unpacked(unpacked)
        self._in_use: Counter[str] = Counter()

    def folder(self, key: str) -> Path:
        return self._folder / key

    def manifest(self, key: str) -> Manifest:
        return self.saves.manifest(self.folder(key))

    async def earlier_than(self, sandbox: Sandbox, keys: Sequence[str]) -> list[Path]:
        return await self.saves.sound([*map(self.folder, keys), *filter(None, [sandbox.saved])])

    async def take(self, sandbox: Sandbox, target: Path, wish: Wish) -> Manifest:
        """Of a running sandbox. Files are read from a clone, and the source goes on meanwhile."""
        if wish.keeps_profile:
            await Desktop(sandbox).keep_profile(whole=not wish.memory)
        earlier = await self.earlier_than(sandbox, wish.earlier)
        await sandbox.make_durable()
        async with self.saves.draft() as draft, self.saves.draft() as aside:
            about = await self.saves.describe(sandbox.record)
            async with sandbox.checkpoint(draft):
                pass
            await self.saves.add_files(draft, about.makeup, earlier)
            for part in () if wish.memory else (MEMORY, PROCESSES):
                await remove_tree(draft / part)
            if will_pack := wish.memory and wish.is_packed:
                (draft / MEMORY).rename(aside / MEMORY)
                await in_saving_thread(lambda: pack_memory(aside, draft, earlier))
            manifest = await self.saves.seal(draft, target, about, earlier)
            if will_pack and wish.will_be_used:
                self.unpacked.offer(target, aside / MEMORY)
        return manifest

    async def take_from(self, saved: Path, target: Path, wish: Wish) -> Manifest:
        """Of a sandbox that rests. Its own memory is plain, to wake fast."""
        if not (wish.memory and wish.is_packed and (saved / MEMORY).exists()) or is_packed(saved):
            return await self.saves.copy(saved, target, wish.memory)
        earlier = await self.saves.sound([*map(self.folder, wish.earlier)])
        async with self.saves.draft() as draft:
            about = await self.saves.link(saved, draft, True)
            await remove_tree(draft / MEMORY)
            await in_saving_thread(lambda: pack_memory(saved, draft, earlier))
            return await self.saves.seal(draft, target, about, [*earlier, saved])

    @contextlib.asynccontextmanager
    async def borrowed(self, key: str, memory: bool) -> AsyncIterator[tuple[Manifest, Path]]:
        """Checked, and under other names, so that a slow reader holds up no delete."""
        async with self.saves.draft() as draft:
            with self.holding(key) as folder:
                about = await self.saves.link(folder, draft, memory)
                link_or_copy(folder / MANIFEST, draft / MANIFEST)
            yield about, draft

    async def copy(self, key: str, new_key: str) -> None:
        with self.holding(key) as folder:
            await self.saves.copy(folder, self.folder(new_key), True)

    @contextlib.contextmanager
    def holding(self, key: str) -> Iterator[Path]:
        self._in_use[key] += 1
        try:
            yield self.folder(key)
        finally:
            self._in_use -= Counter([key])

    @contextlib.asynccontextmanager
    async def memory_of(self, key: str) -> AsyncIterator[tuple[Manifest, Path]]:
        """Checked, and in the form that its engine restores from."""
        with self.holding(key) as folder:
            self.saves.check_runnable(self.saves.manifest(folder))
            manifest = await self.saves.check(folder, memory=True)
            if not is_packed(folder):
                yield manifest, folder / MEMORY
                return
            async with self.unpacked.memory_of(folder) as plain:
                yield manifest, plain

    def is_in_use(self, key: str) -> bool:
        return bool(self._in_use[key])

    async def delete(self, key: str) -> None:
        while self._in_use[key]:
            await asyncio.sleep(0.02)
        await self.unpacked.forget(self.folder(key))
        await remove_tree(self.folder(key))
