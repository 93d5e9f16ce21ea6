"""What a project was when it was sent. It is kept here, where no sandbox can forge it."""

from __future__ import annotations

import contextlib
import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cloche import (
    ConfigError,
    NotFoundError,
    Sandbox,
    Snapshot,
    SnapshotNotFoundError,
)
from cloche.client import local_files
from cloche.home import Home

_FORMAT = 1
TAG = "cloche/project"


@dataclass(frozen=True)
class Project:
    """`snapshot` has the sandbox's files as they were before the agent began."""

    key: str
    folder: str
    place: str
    snapshot: str
    marks: dict[str, str]
    reserved: list[str]
    applied: dict[str, dict[str, str | None]] = field(default_factory=dict)
    """For each sandbox, the marks of what has been taken from it."""

    def save(self) -> None:
        path = _path_of(self.key)
        with local_files.local_errors():
            Home.from_environment().create()
            path.parent.mkdir(exist_ok=True)
            with local_files.replacing(path, 0o600, time.time()) as file:
                file.write(json.dumps({"format": _FORMAT, **asdict(self)}).encode())

    @classmethod
    def of(cls, box: Sandbox) -> Project:
        """A fork has its parent's tag, and so its project."""
        key = box.tags.get(TAG, "")
        if not (key.isalnum() and _path_of(key).exists()):
            message = f"{box.name or box.id} has no project that was sent from this machine"
            raise NotFoundError(message, "Copy its files with `cloche cp`.")
        try:
            fields = json.loads(_path_of(key).read_bytes())
            if fields.pop("format") == _FORMAT:
                return cls(**fields)
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        message = f"{_path_of(key)} is damaged, or from a newer Cloche"
        raise ConfigError(message, "Copy the sandbox's files with `cloche cp`.")

    def finish_with(self, *boxes: Sandbox) -> None:
        """The record and the snapshot go with the last of its sandboxes."""
        for box in boxes:
            box.delete()
        if not Sandbox.list({TAG: self.key}):
            with contextlib.suppress(SnapshotNotFoundError):
                Snapshot.get(self.snapshot).delete()
            _path_of(self.key).unlink(missing_ok=True)


def _path_of(key: str) -> Path:
    return Home.from_environment().projects / f"{key}.json"
