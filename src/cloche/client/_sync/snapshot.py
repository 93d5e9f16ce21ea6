# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""Snapshots."""

from __future__ import annotations

import builtins

from cloche.client._sync.connection import Connection
from cloche.client.messages import Json, segment
from cloche.errors import SnapshotNotFoundError


class Snapshot:
    """A saved sandbox. Give it, its id or its name to create(snapshot=)."""

    def __init__(self, connection: Connection, info: Json) -> None:
        self._connection, self._info = connection, info
        self.id: str = info["id"]
        self.name: str | None = info["name"]
        self.sandbox_id: str = info["sandbox_id"]
        self.memory: bool = info["memory"]
        self.size_bytes: int = info["size_bytes"]
        self.created: float = info["created"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name or self.id}>"

    @classmethod
    def get(cls, id_or_name: str) -> Snapshot:
        connection = Connection()
        return cls(connection, connection.call("GET", f"/v1/snapshots/{segment(id_or_name)}"))

    @classmethod
    def list(cls) -> builtins.list[Snapshot]:
        connection = Connection()
        return [cls(connection, info) for info in connection.items("/v1/snapshots")]

    def delete(self) -> None:
        """Sandboxes that were created from it are not harmed. Deleting twice is no error."""
        self._connection.delete(f"/v1/snapshots/{self.id}", SnapshotNotFoundError)
