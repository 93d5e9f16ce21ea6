# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""Snapshots."""

from __future__ import annotations

import builtins
from pathlib import Path

from cloche.client import local_files
from cloche.client._sync import providing
from cloche.client._sync.connection import Connection
from cloche.client._sync.files import AnyPath
from cloche.client.messages import Json, segment
from cloche.errors import SnapshotNotFoundError

_ALL = "/v1/snapshots"


class Snapshot:
    """A saved sandbox. Give it, its id or its name to create(snapshot=), diff() or rewind()."""

    def __init__(self, connection: Connection, info: Json) -> None:
        self._connection, self._info = connection, info
        self.id: str = info["id"]
        self.name: str | None = info["name"]
        self.sandbox_id: str = info["sandbox_id"]
        self.memory: bool = info["memory"]
        self.automatic: bool = info.get("automatic", False)
        self.size_bytes: int = info["size_bytes"]
        self.added_bytes: int = info.get("added_bytes", 0)
        self.expires_at: float | None = info.get("expires_at")
        self.region: str | None = info.get("region")
        self.created: float = info["created"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name or self.id}>"

    @classmethod
    def get(cls, id_or_name: str) -> Snapshot:
        connection = Connection()
        return cls(connection, connection.call("GET", f"{_ALL}/{segment(id_or_name)}"))

    @classmethod
    def list(cls, sandbox: str | None = None) -> builtins.list[Snapshot]:
        """The oldest first: all, or those of a sandbox that is given by id or name."""
        connection = Connection()
        return [cls(connection, info) for info in connection.items(_ALL, sandbox=sandbox)]

    @classmethod
    def load(
        cls,
        path: AnyPath,
        name: str | None = None,
        *,
        memory: bool = True,
        region: str | None = None,
    ) -> Snapshot:
        """Import a file that export() wrote. memory=False takes its files alone."""
        connection, source = Connection(), Path(path).expanduser()
        with local_files.local_errors():
            if not source.is_fifo():
                source.open("rb").close()
        upload = providing.upload(connection, local_files.file_pieces(source), region)
        body = {"upload": upload, "name": name, "memory": memory}
        return cls(
            connection,
            connection.call("POST", f"{_ALL}/import", query={"region": region}, body=body),
        )

    def export(self, path: AnyPath, *, memory: bool = True) -> None:
        """Write it and its image to one file, which appears whole or not at all."""
        self._connection.save(path, f"{_ALL}/{self.id}/export", memory=memory)

    def delete(self) -> None:
        """Sandboxes that were created from it are not harmed. Deleting twice is no error."""
        self._connection.delete(f"{_ALL}/{self.id}", SnapshotNotFoundError)


def reference_to(snapshot: str | Snapshot | None) -> str | None:
    return snapshot.id if isinstance(snapshot, Snapshot) else snapshot
