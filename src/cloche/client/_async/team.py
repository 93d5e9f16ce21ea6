"""Teams. Managing them takes the operator."""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from typing import Any, Literal

from cloche.client._async.connection import AsyncConnection
from cloche.client.messages import Json, segment
from cloche.errors import TeamNotFoundError

_ALL = "/v1/teams"
Settings = Mapping[str, Any] | None
Ceiling = str | Mapping[str, Any] | Literal[False] | None


class AsyncTeam:
    """Everything belongs to one team. `network` is the ceiling on its sandboxes' policies."""

    def __init__(self, connection: AsyncConnection, info: Json) -> None:
        self._connection, self._path = connection, f"{_ALL}/{info['id']}"
        self._take(info)

    def _take(self, info: Json) -> None:
        self._info = info
        self.id: str = info["id"]
        self.name: str = info["name"]
        self.limits: dict[str, Any] = info["limits"]
        self.retention: dict[str, Any] = info["retention"]
        self.network: str | dict[str, Any] | None = info["network"]
        self.created: float = info["created"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    @classmethod
    async def create(
        cls,
        name: str,
        *,
        limits: Settings = None,
        network: Ceiling = None,
        retention: Settings = None,
    ) -> AsyncTeam:
        connection = AsyncConnection()
        body = {"name": name, "limits": limits, "network": network, "retention": retention}
        return cls(connection, await connection.call("POST", _ALL, body=body))

    @classmethod
    async def get(cls, id_or_name: str) -> AsyncTeam:
        connection = AsyncConnection()
        return cls(connection, await connection.call("GET", f"{_ALL}/{segment(id_or_name)}"))

    @classmethod
    async def list(cls) -> builtins.list[AsyncTeam]:
        connection = AsyncConnection()
        return [cls(connection, info) for info in await connection.items(_ALL)]

    async def update(
        self, *, limits: Settings = None, network: Ceiling = None, retention: Settings = None
    ) -> None:
        """What is left out stays. A setting of None, or network=False, removes that."""
        body = {"limits": limits, "network": network, "retention": retention}
        self._take(await self._connection.call("PATCH", self._path, body=body))

    async def delete(self) -> None:
        """Raises InUseError while it has anything but keys. Deleting twice is no error."""
        await self._connection.delete(self._path, TeamNotFoundError)
