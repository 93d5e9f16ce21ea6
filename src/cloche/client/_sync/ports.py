# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""Raw TCP into a sandbox."""

from __future__ import annotations

import builtins
import time
from collections.abc import Callable, Sequence

from cloche.client._sync.connection import Connection
from cloche.client._sync.socket import Socket
from cloche.client._sync.tunnel import Tunnel
from cloche.client.forwarding import Forwarder
from cloche.client.messages import port_segment
from cloche.client.runners import SyncRunner
from cloche.errors import ClocheError, WaitTimeoutError
from cloche.results import PublishedPort, from_json

_AT_A_TIME = 30


class Forward:
    """A port of this machine that leads into the sandbox, until it is closed."""

    def __init__(self, forwarder: Forwarder) -> None:
        self._forwarder = forwarder
        self.address, self.port = forwarder.address, forwarder.port

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.address} {self.port}>"

    def __enter__(self) -> Forward:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Its open connections are cut."""
        with SyncRunner.shielded():
            SyncRunner.blocking(self._forwarder.close)


class Ports:
    """A connection wakes the sandbox, and a pause cuts it."""

    def __init__(self, connection: Connection, sandbox_path: str) -> None:
        self._connection, self._path = connection, sandbox_path

    def _of(self, kind: str, port: int) -> str:
        return f"{self._path}/{kind}/{port_segment(port)}"

    def _wait(self, port: int, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while True:
            query = {"wait": min(max(deadline - time.monotonic(), 0), _AT_A_TIME)}
            found = self._connection.call("GET", self._of("ports", port), query=query)
            if found["listening"]:
                return
            if time.monotonic() >= deadline:
                hint = "Read the server's output, with `cloche logs`, or wait longer."
                raise WaitTimeoutError(f"nothing listens on port {port} after {timeout:g} s", hint)

    def connect(self, port: int) -> Tunnel:
        """Raises NotListeningError if nothing is there."""
        path = self._of("ports", port) + "/tunnel"
        return Tunnel(Socket.open(self._connection, path))

    def forward(
        self,
        port: int,
        local_port: int = 0,
        *,
        address: str = "127.0.0.1",
        on_error: Callable[[ClocheError], object] | None = None,
    ) -> Forward:
        """Listen on this machine, by default on a free port. Threads carry the connections.

        One that can't be carried is reset, and `on_error` is told why, in its thread.
        """
        path = self._of("ports", port) + "/tunnel"
        return Forward(Forwarder(self._connection.endpoint, path, address, local_port, on_error))

    def publish(
        self, port: int, *, dedicated: str | None = None, allow_from: str | Sequence[str] = ()
    ) -> PublishedPort:
        """On a port of the server's, or with "ipv4" or "ipv6", on an address of the sandbox's own.

        It asks for no credential. `allow_from` limits it to these addresses or ranges.
        """
        ranges = [allow_from] if isinstance(allow_from, str) else allow_from
        body = {"dedicated": dedicated, "allow_from": ranges}
        made = self._connection.call("PUT", self._of("published", port), body=body)
        return from_json(PublishedPort, made)

    def unpublish(self, port: int) -> None:
        self._connection.call("DELETE", self._of("published", port))

    def published(self) -> builtins.list[PublishedPort]:
        found = self._connection.items(f"{self._path}/published")
        return [from_json(PublishedPort, each) for each in found]
