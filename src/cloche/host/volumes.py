"""Volumes' files on the host: for each, the archive that its writer last handed back."""

from __future__ import annotations

import contextlib
import os
import time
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


class Volumes:
    """Each content is a numbered folder. The highest counts, and the rest are left-overs."""

    def __init__(self, folder: Path, saves: Saves) -> None:
        self._folder, self._saves = folder, saves

    def _versions(self, key: str) -> list[Path]:
        with contextlib.suppress(FileNotFoundError):
            numbers = sorted(map(int, filter(str.isdigit, os.listdir(self._folder / key))))
            return [self._folder / key / str(number) for number in numbers]
        return []

    def latest(self, key: str) -> Path | None:
        return next(reversed(self._versions(key)), None)

    def record(self, key: str) -> VolumeRecord | None:
        with contextlib.suppress(FileNotFoundError, storage.DamagedRecordError):
            if latest := self.latest(key):
                return storage.read_record(VolumeRecord, latest / _RECORD)
        return None

    async def content(self, key: str) -> Path | None:
        """None for one that nothing has been kept in."""
        if not (latest := self.latest(key)):
            return None
        record = self.record(key)
        if not record or await in_saving_thread(
            lambda: bool(first_damaged(latest, record.checksums))
        ):
            hint = "Put it back from a backup, or delete the volume."
            raise SnapshotUnusableError(f"the volume's files in {latest} are damaged", hint)
        return latest / LAYER

    async def keep(self, key: str, saved: Path, number: int) -> None:
        """The volume becomes what a sandbox's saved state has for that mount. Nothing is copied."""
        await self._saves.check(saved, files=True)
        async with self._saves.draft() as draft:
            await in_saving_thread(lambda: self._keep(key, saved / volume_part(number), draft))
        await self.drop_the_old(key)

    async def copy(self, source: str, key: str) -> None:
        """As its writer last handed it back. The two share their packs."""
        if content := await self.content(source):
            async with self._saves.draft() as draft:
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
            await storage.remove_tree(old)

    async def delete(self, key: str) -> None:
        await storage.remove_tree(self._folder / key)
