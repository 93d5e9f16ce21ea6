"""The lifecycle table: for each state, the states from which it may be entered."""

from __future__ import annotations

from typing import Literal

SandboxState = Literal["creating", "running", "paused", "stopped", "failed", "deleting"]
EventState = Literal[SandboxState, "deleted"]
SnapshotState = Literal["creating", "ready", "deleting"]

_MADE = ("running", "paused", "stopped", "failed")
_OF_WHAT_IS_KEPT = {"ready": ("creating",), "deleting": ("creating", "ready", "deleting")}

# A row is born "creating", and is removed once it has been "deleting" and all is freed. A rewind
# or a recovery leads from any state of a sandbox that is made to any in which it has saved files.
ENTERED_FROM: dict[str, dict[str, tuple[str, ...]]] = {
    "sandboxes": {
        "running": ("creating", *_MADE),
        "paused": _MADE,
        "stopped": _MADE,
        "failed": ("running", "paused", "stopped"),
        "deleting": ("creating", *_MADE),
    },
    **dict.fromkeys(
        ("snapshots", "ssh_keys", "templates", "volumes", "webhooks"), _OF_WHAT_IS_KEPT
    ),
}
