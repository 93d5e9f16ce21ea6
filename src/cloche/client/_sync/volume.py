# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""Volumes."""

from __future__ import annotations

import builtins

from cloche.client._sync.connection import Connection
from cloche.client.messages import Json, segment
from cloche.errors import VolumeNotFoundError

_ALL = "/v1/volumes"


class Volume:
    """Files that outlive sandboxes. Give it, its id or its name to create(volumes={PATH: ...})."""

    def __init__(self, connection: Connection, info: Json) -> None:
        self._connection, self._path = connection, f"{_ALL}/{info['id']}"
        self._take(info)

    def _take(self, info: Json) -> None:
        self._info = info
        self.id: str = info["id"]
        self.name: str = info["name"]
        self.size_mib: int = info["size_mib"]
        self.stored_bytes: int = info["stored_bytes"]
        self.writer: str | None = info["writer"]
        self.readers: builtins.list[str] = info["readers"]
        self.region: str | None = info.get("region")
        self.created: float = info["created"]
        self.updated: float | None = info["updated"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @classmethod
    def create(cls, name: str, *, size_mib: int | None = None, region: str | None = None) -> Volume:
        """`size_mib` is a ceiling: it takes only the room that its files do."""
        connection, body = Connection(), {"name": name, "size_mib": size_mib, "region": region}
        return cls(connection, connection.call("POST", _ALL, body=body))

    @classmethod
    def get(cls, id_or_name: str) -> Volume:
        connection = Connection()
        return cls(connection, connection.call("GET", f"{_ALL}/{segment(id_or_name)}"))

    @classmethod
    def list(cls) -> builtins.list[Volume]:
        connection = Connection()
        return [cls(connection, info) for info in connection.items(_ALL)]

    def refresh(self) -> None:
        self._take(self._connection.call("GET", self._path))

    def resize(self, size_mib: int) -> None:
        """Raises InUseError while a sandbox has it."""
        self._take(self._connection.call("PATCH", self._path, body={"size_mib": size_mib}))

    def delete(self) -> None:
        """Raises InUseError while a sandbox has it. Deleting twice is no error."""
        self._connection.delete(self._path, VolumeNotFoundError)
