"""Secrets."""

from __future__ import annotations

import builtins
from collections.abc import Mapping, Sequence
from typing import Any

from cloche.client._async.connection import AsyncConnection
from cloche.client.messages import Json, segment
from cloche.errors import SecretNotFoundError

_ALL = "/v1/secrets"


def _listed(given: str | Sequence[str] | None) -> Sequence[str] | None:
    return [given] if isinstance(given, str) else given


class AsyncSecret:
    """A value that the gateway puts in sandboxes' requests. It can never be read back."""

    def __init__(self, connection: AsyncConnection, info: Json) -> None:
        self._connection, self._info = connection, info
        self.name: str = info["name"]
        self.hosts: list[str] = info["hosts"]
        self.placeholder: str = info["placeholder"]
        self.value_count: int = info["value_count"]
        self.created: float = info["created"]
        self.updated: float = info["updated"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} for {', '.join(self.hosts)}>"

    @classmethod
    async def set(
        cls,
        name: str,
        value: str | Sequence[str],
        *,
        host: str | Sequence[str] | None = None,
        header: str | None = None,
        basic: str | None = None,
        query: str | None = None,
        aws: bool | Mapping[str, str] = False,
        oauth: Mapping[str, Any] | None = None,
        client_secret: str | None = None,
    ) -> AsyncSecret:
        """Make it, or replace it for running sandboxes too. Several values fail over.

        With no `host`, an existing secret gets new values and keeps all else.
        """
        body = {
            "values": _listed(value),
            "hosts": _listed(host),
            "header": header,
            "basic": basic,
            "query": query,
            "aws": {} if aws is True else None if aws is False else aws,
            "oauth": oauth,
            "client_secret": client_secret,
        }
        connection = AsyncConnection()
        return cls(connection, await connection.call("PUT", f"{_ALL}/{segment(name)}", body=body))

    @classmethod
    async def get(cls, name: str) -> AsyncSecret:
        connection = AsyncConnection()
        return cls(connection, await connection.call("GET", f"{_ALL}/{segment(name)}"))

    @classmethod
    async def list(cls) -> builtins.list[AsyncSecret]:
        connection = AsyncConnection()
        return [cls(connection, info) for info in await connection.items(_ALL)]

    async def delete(self) -> None:
        """Sandboxes that have it lose it at once. Deleting twice is no error."""
        await self._connection.delete(f"{_ALL}/{self.name}", SecretNotFoundError)


class AsyncSecrets:
    """The secrets that one sandbox has. Each call returns their names."""

    def __init__(self, connection: AsyncConnection, sandbox_path: str) -> None:
        self._connection, self._path = connection, f"{sandbox_path}/secrets"

    async def _names(self, method: str, part: str = "") -> builtins.list[str]:
        return [*(await self._connection.call(method, self._path + part))["secrets"]]

    async def list(self) -> builtins.list[str]:
        return await self._names("GET")

    async def add(self, name: str) -> builtins.list[str]:
        """Commands that start from now on have its placeholder."""
        return await self._names("PUT", f"/{segment(name)}")

    async def remove(self, name: str) -> builtins.list[str]:
        """Requests under way that bear it are cut."""
        return await self._names("DELETE", f"/{segment(name)}")
