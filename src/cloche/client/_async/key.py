"""Keys, and sandboxes' tokens."""

from __future__ import annotations

import builtins
from collections.abc import Mapping, Sequence
from typing import Any

from cloche.accounts import Identity
from cloche.client._async.connection import AsyncConnection
from cloche.client.messages import Json, segment
from cloche.errors import KeyNotFoundError
from cloche.results import from_json

_ALL = "/v1/keys"


def scopes_in(given: str | Sequence[str] | None) -> builtins.list[str] | None:
    return None if given is None else [given] if isinstance(given, str) else [*given]


class AsyncKey:
    """Its `kind` is "key", "token", "login" or "session". Only a new one has its `secret`.

    `team` is for the operator, who can act in any.
    """

    def __init__(self, connection: AsyncConnection, info: Json) -> None:
        place = f"/v1/sandboxes/{info['sandbox_id']}/tokens" if info["sandbox_id"] else _ALL
        self._connection, self._path = connection, f"{place}/{info['id']}"
        self.secret: str | None = info.get("secret")
        self._take(info)

    def _take(self, info: Json) -> None:
        self._info = info
        self.id: str = info["id"]
        self.name: str = info["name"]
        self.kind: str = info["kind"]
        self.role: str = info["role"]
        self.scopes: builtins.list[str] | None = info["scopes"]
        self.limits: dict[str, Any] = info["limits"]
        self.sandbox_id: str | None = info["sandbox_id"]
        self.expires_at: float | None = info["expires_at"]
        self.last_used: float | None = info["last_used"]
        self.created: float = info["created"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} {self.id}>"

    @classmethod
    async def create(
        cls,
        name: str,
        *,
        role: str | None = None,
        scopes: str | Sequence[str] | None = None,
        expires_in: float | None = None,
        limits: Mapping[str, Any] | None = None,
        team: str | None = None,
    ) -> AsyncKey:
        """`role` is "viewer", "member" (the default), "admin" or "operator". `scopes` narrow it."""
        connection, body = (
            AsyncConnection(team=team),
            {"name": name, "role": role, "limits": limits},
        )
        more = {"scopes": scopes_in(scopes), "expires_in": expires_in}
        return cls(connection, await connection.call("POST", _ALL, body={**body, **more}))

    @classmethod
    async def get(cls, id_or_name: str, *, team: str | None = None) -> AsyncKey:
        connection = AsyncConnection(team=team)
        return cls(connection, await connection.call("GET", f"{_ALL}/{segment(id_or_name)}"))

    @classmethod
    async def list(cls, *, team: str | None = None) -> builtins.list[AsyncKey]:
        """With people's logins and sessions."""
        connection = AsyncConnection(team=team)
        return [cls(connection, info) for info in await connection.items(_ALL)]

    @classmethod
    async def whoami(cls) -> Identity:
        return from_json(Identity, await AsyncConnection().call("GET", "/v1/me"))

    async def update(self, *, limits: Mapping[str, Any]) -> None:
        """What is left out stays, and None removes a limit."""
        self._take(await self._connection.call("PATCH", self._path, body={"limits": limits}))

    async def revoke(self) -> None:
        """What it has open is cut. Revoking twice is no error."""
        await self._connection.delete(self._path, KeyNotFoundError)
