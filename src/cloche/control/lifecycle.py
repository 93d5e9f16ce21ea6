"""The lifecycle table: for each state, the states from which it may be entered."""

from __future__ import annotations

from typing import Literal

SandboxState = Literal["creating", "running", "failed", "deleting"]
SnapshotState = Literal["creating", "ready", "deleting"]

_OF_WHAT_IS_SAVED = {"ready": ("creating",), "deleting": ("creating", "ready", "deleting")}

# A row is born "creating", and is removed once it has been "deleting" and all is freed.
ENTERED_FROM: dict[str, dict[str, tuple[str, ...]]] = {
    "sandboxes": {
        "running": ("creating",),
        "failed": ("running",),
        "deleting": ("creating", "running", "failed", "deleting"),
    },
    "snapshots": _OF_WHAT_IS_SAVED,
    "templates": _OF_WHAT_IS_SAVED,
}
