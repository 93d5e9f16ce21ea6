"""Registered SSH keys."""

from __future__ import annotations

import builtins

from cloche.client._async.connection import AsyncConnection
from cloche.client.messages import Json, segment
from cloche.errors import SshKeyNotFoundError
from cloche.results import SshServer, from_json

_ALL = "/v1/ssh/keys"


class AsyncSshKey:
    """A public key that may log in to any of the team's sandboxes, at the server's SSH port."""

    def __init__(self, connection: AsyncConnection, info: Json) -> None:
        self._connection, self._info = connection, info
        self.id: str = info["id"]
        self.name: str = info["name"]
        self.public_key: str = info["public_key"]
        self.fingerprint: str = info["fingerprint"]
        self.created: float = info["created"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} {self.fingerprint}>"

    @classmethod
    async def create(cls, name: str, public_key: str) -> AsyncSshKey:
        """`public_key` is the text of a .pub file."""
        connection, body = AsyncConnection(), {"name": name, "public_key": public_key}
        return cls(connection, await connection.call("POST", _ALL, body=body))

    @classmethod
    async def get(cls, id_or_name: str) -> AsyncSshKey:
        connection = AsyncConnection()
        return cls(connection, await connection.call("GET", f"{_ALL}/{segment(id_or_name)}"))

    @classmethod
    async def list(cls) -> builtins.list[AsyncSshKey]:
        connection = AsyncConnection()
        return [cls(connection, info) for info in await connection.items(_ALL)]

    @classmethod
    async def server(cls) -> SshServer:
        """Where keys and certificates log in, and the host key to expect there."""
        return from_json(SshServer, await AsyncConnection().call("GET", "/v1/ssh"))

    async def delete(self) -> None:
        """Connections that logged in with it are cut. Deleting twice is no error."""
        await self._connection.delete(f"{_ALL}/{self.id}", SshKeyNotFoundError)
