"""Snapshots."""

from __future__ import annotations

import builtins

from cloche.client._async.connection import AsyncConnection
from cloche.client.messages import Json, segment
from cloche.errors import SnapshotNotFoundError


class AsyncSnapshot:
    """A saved sandbox. Give it, its id or its name to create(snapshot=)."""

    def __init__(self, connection: AsyncConnection, info: Json) -> None:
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
    async def get(cls, id_or_name: str) -> AsyncSnapshot:
        connection = AsyncConnection()
        return cls(connection, await connection.call("GET", f"/v1/snapshots/{segment(id_or_name)}"))

    @classmethod
    async def list(cls) -> builtins.list[AsyncSnapshot]:
        connection = AsyncConnection()
        return [cls(connection, info) for info in await connection.items("/v1/snapshots")]

    async def delete(self) -> None:
        """Sandboxes that were created from it are not harmed. Deleting twice is no error."""
        await self._connection.delete(f"/v1/snapshots/{self.id}", SnapshotNotFoundError)
