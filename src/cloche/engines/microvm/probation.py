"""KVM that looks right may still not work. Its first use after each reboot is a trial."""

from __future__ import annotations

import contextlib
import logging
from pathlib import Path

from cloche.engines.microvm.accelerator import why_no_kvm
from cloche.errors import ConfigError
from cloche.system.processes_unsafe import boot_id
from cloche.system.storage import Record, dump_record, read_record, write_file

log = logging.getLogger(__name__)


class Verdict(Record):
    boot_id: str
    failure: str | None


class Probation:
    deadline = 90
    """Seconds in which a guest must boot, be saved, be restored and run a command."""

    def __init__(self, path: Path) -> None:
        self.path, self._unfit = path, why_no_kvm()
        self._verdict: Verdict | None = None
        with contextlib.suppress(OSError, ConfigError):
            if (found := read_record(Verdict, path)).boot_id == boot_id():
                self._verdict = found

    def was_tried(self) -> bool:
        return self._verdict is not None

    def problem(self) -> str | None:
        failure = self._verdict and self._verdict.failure
        return self._unfit or (f"a trial of KVM failed: {failure}" if failure else None)

    def record(self, failure: str | None) -> None:
        if failure:
            log.warning("KVM failed its trial, so gVisor is the default: %r", failure)
        self._verdict = Verdict(boot_id=boot_id(), failure=failure)
        write_file(self.path, dump_record(self._verdict), durable=False)
