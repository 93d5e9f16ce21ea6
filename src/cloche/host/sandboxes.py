"""This host's sandboxes by id, with those that earlier servers left."""

from __future__ import annotations

import contextlib
import logging
import os
from collections.abc import Callable
from pathlib import Path

from cloche.errors import SandboxNotFoundError
from cloche.host.readings import Reading
from cloche.host.records import PROCESSES, RECORD, SAVED, SandboxRecord
from cloche.host.sandbox import Sandbox
from cloche.host.saves import MANIFEST, Manifest
from cloche.network.commons import Commons
from cloche.system.storage import (
    DamagedRecordError,
    dump_record,
    full_disk_explained,
    read_record,
    remove_tree,
    write_file,
)

log = logging.getLogger(__name__)


class Sandboxes:
    """One that rests is only an id here until something is asked of it."""

    def __init__(self, folder: Path, output_limit: int, commons: Commons) -> None:
        self._folder, self._output_limit, self._commons = folder, output_limit, commons
        self.loaded: dict[str, Sandbox] = {}
        self._on_disk: set[str] = set()
        self.on_load: Callable[[str], None] = lambda key: None
        self.on_reading: Callable[[Reading], None] = lambda reading: None

    async def survey(self) -> dict[str, SandboxRecord]:
        """Removes what was half made."""
        self._folder.mkdir(exist_ok=True)
        found = {}
        for folder in self._folder.iterdir():
            try:
                found[folder.name] = record = _record_in(folder)
            except (FileNotFoundError, DamagedRecordError) as error:
                log.warning("removing sandbox %s: %s", folder.name, error)
                await remove_tree(folder)
                continue
            for name in os.listdir(folder):
                if name.startswith(SAVED) and name != record.saved:
                    await remove_tree(folder / name)
        self._on_disk = set(found)
        return found

    def new(self, key: str, record: SandboxRecord) -> Sandbox:
        return Sandbox(
            self._folder / key, record, self._output_limit, self._commons, self.on_reading
        )

    def take_in(self, key: str) -> None:
        """Its folder has come from another host."""
        self._on_disk.add(key)

    def ids(self) -> set[str]:
        return self._on_disk | self.loaded.keys()

    def __contains__(self, key: str) -> bool:
        return key in self.loaded or key in self._on_disk

    def __getitem__(self, key: str) -> Sandbox:
        if key in self._on_disk:
            sandbox = self.new(key, _record_in(self._folder / key))
            with full_disk_explained():
                sandbox.journal.load()
                if sandbox.record.resting and sandbox.saved:
                    sandbox.journal.go_back(sandbox.saved / PROCESSES, "sandbox_stopped")
            self._on_disk.remove(key)
            self.loaded[key] = sandbox
            self.on_load(key)
        if found := self.loaded.get(key):
            return found
        raise SandboxNotFoundError(f"sandbox {key} is not on this host")

    async def delete(self, key: str) -> None:
        if sandbox := self.loaded.get(key):
            await sandbox.delete()
            self.loaded.pop(key, None)
        elif key in self._on_disk:
            self._on_disk.remove(key)
            await remove_tree(self._folder / key)


def _record_in(folder: Path) -> SandboxRecord:
    """A damaged one is made again from what the sandbox had saved, if anything."""
    try:
        return read_record(SandboxRecord, folder / RECORD)
    except DamagedRecordError:
        for saved in sorted(folder.glob(f"{SAVED}*"), key=os.path.getmtime)[-1:]:
            manifest = read_record(Manifest, saved / MANIFEST)
            own = {"machine_id": "", "saved": saved.name, "saved_at": manifest.taken}
            record = SandboxRecord.model_validate(
                manifest.model_dump(include={"makeup", "env"}) | own
            )
            with contextlib.suppress(OSError):
                write_file(folder / RECORD, dump_record(record), durable=True)
            return record
        raise
