# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""One of the API's WebSockets. Its library is loaded only when one is opened."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping
from typing import Any

import httpx

from cloche.client import autostart, messages
from cloche.client._sync.connection import PATIENCE, WHEN_LIMITED, Connection
from cloche.client.endpoint import home_at
from cloche.client.runners import SyncRunner
from cloche.errors import ServerUnavailableError

_PIECE, _MAX_MESSAGE = 256 << 10, 4 << 20
_PING, _LINGER = 20, 300


class Socket:
    """Once it has broken, it raises ServerUnavailableError."""

    def __init__(self, websocket: Any) -> None:
        self._websocket = websocket

    @classmethod
    def open(cls, connection: Connection, path: str, query: Mapping[str, object] = {}) -> Socket:
        from websockets.exceptions import InvalidStatus, WebSocketException

        endpoint, give_up = connection.endpoint, time.monotonic() + PATIENCE
        home = endpoint.home
        scheme, _, rest = endpoint.url.partition("://")
        uri = f"{scheme.lower().replace('http', 'ws')}://{rest}{messages.target(path, query)}"
        # An end that is being held back answers no ping. TCP notices if pings go nowhere.
        options: dict[str, Any] = {"ping_interval": _PING, "ping_timeout": None, "proxy": None}
        options |= {"additional_headers": endpoint.headers(), "compression": None}
        options |= {"open_timeout": None, "close_timeout": 2, "max_size": _MAX_MESSAGE}
        if home:
            options["path"] = home_at(home).socket_address()
        elif uri.startswith("wss"):
            options["ssl"] = httpx.create_ssl_context()
        while True:
            try:
                return cls(SyncRunner.websocket(uri, **options))
            except InvalidStatus as refusal:
                reply = refusal.response
                headers, body = list(reply.headers.raw_items()), bytes(reply.body or b"")
                answer = httpx.Response(reply.status_code, headers=headers, content=body)
                if (pause := messages.pause_asked_by(answer, give_up + WHEN_LIMITED)) is None:
                    raise messages.error_of(answer) from None
                SyncRunner.sleep(pause)
                continue
            except (OSError, EOFError, WebSocketException) as error:
                if not home or time.monotonic() > give_up:
                    raise ServerUnavailableError(f"{endpoint} did not answer: {error}") from error
            SyncRunner.blocking(lambda: autostart.ensure_server(home_at(home)))

    def receive(self, timeout: float | None = None) -> bytes | str:
        """Past `timeout` it raises TimeoutError, and has taken nothing."""
        from websockets.exceptions import ConnectionClosed

        try:
            message: bytes | str = SyncRunner.receive(self._websocket, timeout)
        except ConnectionClosed:
            raise ServerUnavailableError("the connection was cut") from None
        return message

    def send(self, message: bytes | str) -> None:
        from websockets.exceptions import ConnectionClosed

        try:
            for start in range(0, len(message) or 1, _PIECE):
                self._websocket.send(message[start : start + _PIECE])
        except ConnectionClosed:
            raise ServerUnavailableError("the connection was cut") from None

    def close(self, *, patiently: bool = False) -> None:
        """If `patiently`, it waits for the server to have read all that was sent."""
        if patiently:
            self._websocket.close_timeout = _LINGER
        with contextlib.suppress(OSError), SyncRunner.shielded():
            self._websocket.close()
