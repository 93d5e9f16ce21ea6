"""Snapshots."""

from __future__ import annotations

import builtins
from pathlib import Path

from cloche.client import local_files
from cloche.client._async import providing
from cloche.client._async.connection import AsyncConnection
from cloche.client._async.files import AnyPath
from cloche.client.messages import Json, segment
from cloche.errors import SnapshotNotFoundError

_ALL = "/v1/snapshots"


class AsyncSnapshot:
    """A saved sandbox. Give it, its id or its name to create(snapshot=), diff() or rewind()."""

    def __init__(self, connection: AsyncConnection, info: Json) -> None:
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
    async def get(cls, id_or_name: str) -> AsyncSnapshot:
        connection = AsyncConnection()
        return cls(connection, await connection.call("GET", f"{_ALL}/{segment(id_or_name)}"))

    @classmethod
    async def list(cls, sandbox: str | None = None) -> builtins.list[AsyncSnapshot]:
        """The oldest first: all, or those of a sandbox that is given by id or name."""
        connection = AsyncConnection()
        return [cls(connection, info) for info in await connection.items(_ALL, sandbox=sandbox)]

    @classmethod
    async def load(
        cls,
        path: AnyPath,
        name: str | None = None,
        *,
        memory: bool = True,
        region: str | None = None,
    ) -> AsyncSnapshot:
        """Import a file that export() wrote. memory=False takes its files alone."""
        connection, source = AsyncConnection(), Path(path).expanduser()
        with local_files.local_errors():
            if not source.is_fifo():
                source.open("rb").close()
        upload = await providing.upload(connection, local_files.file_pieces(source), region)
        body = {"upload": upload, "name": name, "memory": memory}
        return cls(
            connection,
            await connection.call("POST", f"{_ALL}/import", query={"region": region}, body=body),
        )

    async def export(self, path: AnyPath, *, memory: bool = True) -> None:
        """Write it and its image to one file, which appears whole or not at all."""
        await self._connection.save(path, f"{_ALL}/{self.id}/export", memory=memory)

    async def delete(self) -> None:
        """Sandboxes that were created from it are not harmed. Deleting twice is no error."""
        await self._connection.delete(f"{_ALL}/{self.id}", SnapshotNotFoundError)


def reference_to(snapshot: str | AsyncSnapshot | None) -> str | None:
    return snapshot.id if isinstance(snapshot, AsyncSnapshot) else snapshot
