# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""Registered SSH keys."""

from __future__ import annotations

import builtins

from cloche.client._sync.connection import Connection
from cloche.client.messages import Json, segment
from cloche.errors import SshKeyNotFoundError
from cloche.results import SshServer, from_json

_ALL = "/v1/ssh/keys"


class SshKey:
    """A public key that may log in to any of the team's sandboxes, at the server's SSH port."""

    def __init__(self, connection: Connection, info: Json) -> None:
        self._connection, self._info = connection, info
        self.id: str = info["id"]
        self.name: str = info["name"]
        self.public_key: str = info["public_key"]
        self.fingerprint: str = info["fingerprint"]
        self.created: float = info["created"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} {self.fingerprint}>"

    @classmethod
    def create(cls, name: str, public_key: str) -> SshKey:
        """`public_key` is the text of a .pub file."""
        connection, body = Connection(), {"name": name, "public_key": public_key}
        return cls(connection, connection.call("POST", _ALL, body=body))

    @classmethod
    def get(cls, id_or_name: str) -> SshKey:
        connection = Connection()
        return cls(connection, connection.call("GET", f"{_ALL}/{segment(id_or_name)}"))

    @classmethod
    def list(cls) -> builtins.list[SshKey]:
        connection = Connection()
        return [cls(connection, info) for info in connection.items(_ALL)]

    @classmethod
    def server(cls) -> SshServer:
        """Where keys and certificates log in, and the host key to expect there."""
        return from_json(SshServer, Connection().call("GET", "/v1/ssh"))

    def delete(self) -> None:
        """Connections that logged in with it are cut. Deleting twice is no error."""
        self._connection.delete(f"{_ALL}/{self.id}", SshKeyNotFoundError)
