"""What a sandbox's folder holds: the names in it, and the record."""

from __future__ import annotations

from typing import Literal

from cloche.host.makeup import Makeup
from cloche.system.storage import Record, dump_record

RECORD, SAVED = "sandbox.json", "saved."
MEMORY, PROCESSES = "memory", "processes"
Rest = Literal["paused", "stopped"]


class SandboxRecord(Record):
    """The truth about a sandbox, which its row in the store follows.

    `saved` names the folder that it wakes from, or comes back from after a reboot. `reason` is for
    its last change of state, and `request_key` is that of its last rewind.
    """

    format: int = 2
    makeup: Makeup
    env: dict[str, str]
    machine_id: str
    end_reason: str | None = None
    end_detail: str | None = None
    resting: Rest | None = None
    reason: str | None = None
    saved: str | None = None
    saved_at: float = 0
    request_key: str | None = None

    @property
    def state(self) -> str:
        return "failed" if self.end_reason else self.resting or "running"

    @property
    def why(self) -> str | None:
        return self.end_reason or self.reason

    def text(self) -> str:
        return dump_record(self.model_copy(update={"format": 2}))
