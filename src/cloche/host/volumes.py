"""Volumes' files on the host: for each, the archive that its writer last handed back."""

from __future__ import annotations

import contextlib
import os
import time
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path

from cloche.errors import SnapshotUnusableError
from cloche.host.layers import LAYER, packed, volume_part
from cloche.host.saves import Saves, checksums_in, first_damaged
from cloche.system import storage
from cloche.system.threads import in_saving_thread

_RECORD = "volume.json"


class VolumeRecord(storage.Record):
    checksums: dict[str, str]
    stored_bytes: int
    updated: float


def _record_in(version: Path) -> VolumeRecord | None:
    with contextlib.suppress(FileNotFoundError, storage.DamagedRecordError):
        return storage.read_record(VolumeRecord, version / _RECORD)
    return None


class Volumes:
    """Each content is a numbered folder. The highest counts, and the rest are left-overs."""

    def __init__(self, folder: Path, saves: Saves) -> None:
        self._folder, self._saves, self._in_use = folder, saves, Counter[Path]()

    def _versions(self, key: str) -> list[Path]:
        with contextlib.suppress(FileNotFoundError):
            numbers = sorted(map(int, filter(str.isdigit, os.listdir(self._folder / key))))
            return [self._folder / key / str(number) for number in numbers]
        return []

    def latest(self, key: str) -> Path | None:
        return next(reversed(self._versions(key)), None)

    def record(self, key: str) -> VolumeRecord | None:
        return _record_in(latest) if (latest := self.latest(key)) else None

    @contextlib.asynccontextmanager
    async def content(self, key: str) -> AsyncIterator[Path | None]:
        """It stays, even if a writer hands a newer one back. None if nothing has been kept."""
        if not (latest := self.latest(key)):
            yield None
            return
        self._in_use[latest] += 1
        try:
            record = _record_in(latest)
            if not record or await in_saving_thread(
                lambda: bool(first_damaged(latest, record.checksums))
            ):
                hint = "Put it back from a backup, or delete the volume."
                raise SnapshotUnusableError(f"the volume's files in {latest} are damaged", hint)
            yield latest / LAYER
        finally:
            self._in_use -= Counter([latest])
            await self.drop_the_old(key)

    async def keep(self, key: str, saved: Path, number: int) -> None:
        """The volume becomes what a sandbox's saved state has for that mount. Nothing is copied."""
        await self._saves.check(saved, files=True)
        async with self._saves.draft() as draft:
            await in_saving_thread(lambda: self._keep(key, saved / volume_part(number), draft))
        await self.drop_the_old(key)

    async def copy(self, source: str, key: str) -> None:
        """As its writer last handed it back. The two share their packs."""
        async with self.content(source) as content, self._saves.draft() as draft:
            if content:
                await in_saving_thread(lambda: self._keep(key, content, draft))

    def _keep(self, key: str, part: Path, draft: Path) -> None:
        storage.link_tree(packed(part), packed(draft / LAYER))
        checksums, old = checksums_in(draft), self.record(key)
        if not (old and old.checksums == checksums):
            size = sum((draft / name).stat().st_size for name in checksums)
            record = VolumeRecord(checksums=checksums, stored_bytes=size, updated=time.time())
            (draft / _RECORD).write_text(storage.dump_record(record))
            self.publish(key, draft)

    def publish(self, key: str, draft: Path) -> None:
        """Slow: for a thread."""
        number = int(latest.name) + 1 if (latest := self.latest(key)) else 1
        storage.publish(draft, self._folder / key / str(number))
        storage.flush(self._folder.parent)

    async def drop_the_old(self, key: str) -> None:
        for old in self._versions(key)[:-1]:
            if old not in self._in_use:
                await storage.remove_tree(old)

    async def delete(self, key: str) -> None:
        await storage.remove_tree(self._folder / key)
