# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""Keys, and sandboxes' tokens."""

from __future__ import annotations

import builtins
from collections.abc import Mapping, Sequence
from typing import Any

from cloche.accounts import Identity
from cloche.client._sync.connection import Connection
from cloche.client.messages import Json, segment
from cloche.errors import KeyNotFoundError
from cloche.results import from_json

_ALL = "/v1/keys"


def scopes_in(given: str | Sequence[str] | None) -> builtins.list[str] | None:
    return None if given is None else [given] if isinstance(given, str) else [*given]


class Key:
    """Its `kind` is "key", "token", "login" or "session". Only a new one has its `secret`.

    `team` is for the operator, who can act in any.
    """

    def __init__(self, connection: Connection, info: Json) -> None:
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
    def create(
        cls,
        name: str,
        *,
        role: str | None = None,
        scopes: str | Sequence[str] | None = None,
        expires_in: float | None = None,
        limits: Mapping[str, Any] | None = None,
        team: str | None = None,
    ) -> Key:
        """`role` is "viewer", "member" (the default), "admin" or "operator". `scopes` narrow it."""
        connection, body = (
            Connection(team=team),
            {"name": name, "role": role, "limits": limits},
        )
        more = {"scopes": scopes_in(scopes), "expires_in": expires_in}
        return cls(connection, connection.call("POST", _ALL, body={**body, **more}))

    @classmethod
    def get(cls, id_or_name: str, *, team: str | None = None) -> Key:
        connection = Connection(team=team)
        return cls(connection, connection.call("GET", f"{_ALL}/{segment(id_or_name)}"))

    @classmethod
    def list(cls, *, team: str | None = None) -> builtins.list[Key]:
        """With people's logins and sessions."""
        connection = Connection(team=team)
        return [cls(connection, info) for info in connection.items(_ALL)]

    @classmethod
    def whoami(cls) -> Identity:
        return from_json(Identity, Connection().call("GET", "/v1/me"))

    def update(self, *, limits: Mapping[str, Any]) -> None:
        """What is left out stays, and None removes a limit."""
        self._take(self._connection.call("PATCH", self._path, body={"limits": limits}))

    def revoke(self) -> None:
        """What it has open is cut. Revoking twice is no error."""
        self._connection.delete(self._path, KeyNotFoundError)
