# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""Teams. Managing them takes the operator."""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from typing import Any, Literal

from cloche.client._sync.connection import Connection
from cloche.client.messages import Json, segment
from cloche.errors import TeamNotFoundError

_ALL = "/v1/teams"
Settings = Mapping[str, Any] | None
Ceiling = str | Mapping[str, Any] | Literal[False] | None


class Team:
    """Everything belongs to one team. `network` is the ceiling on its sandboxes' policies."""

    def __init__(self, connection: Connection, info: Json) -> None:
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
    def create(
        cls,
        name: str,
        *,
        limits: Settings = None,
        network: Ceiling = None,
        retention: Settings = None,
    ) -> Team:
        connection = Connection()
        body = {"name": name, "limits": limits, "network": network, "retention": retention}
        return cls(connection, connection.call("POST", _ALL, body=body))

    @classmethod
    def get(cls, id_or_name: str) -> Team:
        connection = Connection()
        return cls(connection, connection.call("GET", f"{_ALL}/{segment(id_or_name)}"))

    @classmethod
    def list(cls) -> builtins.list[Team]:
        connection = Connection()
        return [cls(connection, info) for info in connection.items(_ALL)]

    def update(
        self, *, limits: Settings = None, network: Ceiling = None, retention: Settings = None
    ) -> None:
        """What is left out stays. A setting of None, or network=False, removes that."""
        body = {"limits": limits, "network": network, "retention": retention}
        self._take(self._connection.call("PATCH", self._path, body=body))

    def delete(self) -> None:
        """Raises InUseError while it has anything but keys. Deleting twice is no error."""
        self._connection.delete(self._path, TeamNotFoundError)
