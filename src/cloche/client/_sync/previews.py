# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""A sandbox's previews."""

from __future__ import annotations

import builtins

from cloche.client._sync.connection import Connection
from cloche.client.messages import Json, port_segment
from cloche.results import Link, Preview, from_json


class Previews:
    """None of this wakes the sandbox. A change cuts what it no longer allows."""

    def __init__(self, connection: Connection, sandbox_path: str) -> None:
        self._connection, self._path = connection, f"{sandbox_path}/previews"

    def _of(self, port: int) -> str:
        return f"{self._path}/{port_segment(port)}"

    def _link(self, port: int, path: str, expires_in: float | None, public: bool) -> Json:
        body = {"path": path, "expires_in": expires_in, "public": public}
        return self._connection.call("POST", f"{self._of(port)}/links", body=body)

    def link(self, port: int, *, path: str = "/", expires_in: float | None = None) -> Link:
        """As Sandbox.url(), with what a program needs."""
        return from_json(Link, self._link(port, path, expires_in, False))

    def list(self) -> builtins.list[Preview]:
        return [from_json(Preview, each) for each in self._connection.items(self._path)]

    def update(
        self,
        port: int,
        *,
        public: bool | None = None,
        as_localhost: bool | None = None,
        service_workers: bool | None = None,
    ) -> Preview:
        """`as_localhost` is for a dev server that refuses any Host but localhost.

        A private preview has `service_workers` only if asked, since they can read its links.
        """
        body = {"public": public, "as_localhost": as_localhost, "service_workers": service_workers}
        return from_json(Preview, self._connection.call("PATCH", self._of(port), body=body))

    def revoke(self, link: str | Link | None = None, *, port: int | None = None) -> None:
        """One link or token, or all of a port's, or with neither, all of the sandbox's."""
        body = {"link": link.token if isinstance(link, Link) else link, "port": port}
        self._connection.call("POST", f"{self._path}/revoke", body=body)

    def close(self, port: int) -> None:
        """It is no longer public, and its links are void."""
        self._connection.call("DELETE", self._of(port))
