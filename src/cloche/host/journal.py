"""All of one sandbox's commands on disk: kept in bounds, loaded again, and handed to clones."""

from __future__ import annotations

import contextlib
import math
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from cloche.errors import ProcessNotFoundError
from cloche.host.process import Process, ProcessInfo, ProcessRecord, Service
from cloche.system.storage import DamagedRecordError, link_tree, read_record

MAX_RECORDS = 2000
_BUDGET_IN_COMMANDS = 4


class Journal:
    def __init__(self, folder: Path, output_limit: int) -> None:
        self._folder, self.output_limit = folder, output_limit
        self.processes: dict[str, Process] = {}
        self._unchecked, self._is_behind = 0, False

    def load(self) -> None:
        """Those that are on disk, and not yet here."""
        self._folder.mkdir(exist_ok=True)
        starts, records = defaultdict(list), []
        for path in self._folder.iterdir():
            if path.stem in self.processes:
                continue
            if path.suffix == ".json":
                # One that a power cut left empty is of a command that the power cut ended.
                with contextlib.suppress(DamagedRecordError):
                    records.append(read_record(ProcessRecord, path))
            elif path.suffix[1:].isdigit():
                starts[path.stem].append(int(path.suffix[1:]))
        for record in sorted(records, key=lambda each: each.info.started):
            info = record.info
            process = self.processes[info.id] = Process(self._folder, info, record.service)
            process.notes, running = record.notes, info.state == "running"
            process.log.load(starts[info.id], None if running else info.output_bytes)
            if not running:
                process.acknowledged.set()
                process.finished.set()

    def find(self, process_id: str) -> Process:
        if process := self.processes.get(process_id):
            return process
        raise ProcessNotFoundError(f"the sandbox has no command {process_id!r}")

    def running(self) -> list[Process]:
        return [each for each in self.processes.values() if not each.finished.is_set()]

    def lose_running(self, reason: str) -> None:
        for process in self.running():
            process.info().state, process.info().end_reason = "lost", reason
            process.finish()

    def go_back(self, exported: Path, reason: str) -> None:
        """Those that were running when `exported` was made are running again, and no others."""
        self.lose_running(reason)
        self._is_behind = True
        self.catch_up(exported)

    def catch_up(self, exported: Path) -> None:
        """Finishes a go_back() that a full disk cut short."""
        if self._is_behind and exported.exists():
            for name in {path.stem for path in exported.iterdir()}:
                self.processes.pop(name, None)
                for path in self._folder.glob(f"{name}.*"):
                    path.unlink()
            link_tree(exported, self._folder)
            self.load()
            self._forget_successors()
        self._is_behind = False

    def _forget_successors(self) -> None:
        """Of services that run again. They are of a future that no longer is."""
        began = {_service_key(it): it.info().started for it in self.running() if it.service}
        for process in [it for it in self.processes.values() if it.service]:
            if process.info().started > began.get(_service_key(process), math.inf):
                self.remove(process)

    def add(
        self,
        info: ProcessInfo,
        given_input: bytes | None,
        service: Service | None,
        notes: dict[str, Any] | None = None,
    ) -> Process:
        process = Process(self._folder, info, service)
        process.notes = notes or {}
        try:
            if given_input is not None:
                process.given_input.write_bytes(given_input)
            process.save()
        except OSError:
            process.erase()
            raise
        self.processes[info.id] = process
        if len(self.processes) > MAX_RECORDS:
            ended = (each for each in self.processes.values() if each.finished.is_set())
            if oldest := next(ended, None):
                self.remove(oldest)
        return process

    def remove(self, process: Process) -> None:
        self.processes.pop(process.id, None)
        process.erase()

    def forget_ended(self, before: float) -> None:
        for each in list(self.processes.values()):
            if each.finished.is_set() and (each.info().ended or each.info().started) < before:
                self.remove(each)

    def grew(self, count: int) -> None:
        """Over the sandbox's budget, ended commands lose their output first, the oldest first."""
        self._unchecked += count
        if self._unchecked < 1 << 20:
            return
        self._unchecked = 0
        everything = list(self.processes.values())
        excess = sum(each.log.size for each in everything) - _BUDGET_IN_COMMANDS * self.output_limit
        if excess <= 0:
            return
        everything.sort(key=lambda p: (0, 0) if p.finished.is_set() else (1, -p.log.size))
        for process in everything:
            excess -= process.log.size
            while excess + process.log.size > 0 and process.log.drop_oldest(process.needed_from()):
                pass
            excess += process.log.size

    def export_running(self, folder: Path) -> None:
        """What a clone needs in order to go on with the commands that it inherits."""
        folder.mkdir()
        for process in self.running():
            process.save(folder)
            for path in filter(Path.exists, [*process.log.seal(), process.given_input]):
                os.link(path, folder / path.name)


def _service_key(process: Process) -> object:
    return process.service and (process.service.kind, process.service.name)
