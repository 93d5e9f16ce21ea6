# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""A TCP connection into a sandbox, by way of the API."""

from __future__ import annotations

from cloche.client import messages
from cloche.client._sync.socket import Socket
from cloche.errors import ServerUnavailableError


class Tunnel:
    """As with a socket, one caller may read while another writes, and a break is an OSError."""

    def __init__(self, socket: Socket) -> None:
        self._socket, self._has_ended, self._wrote_all = socket, False, False

    def __enter__(self) -> Tunnel:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, timeout: float | None = None) -> bytes:
        """The next piece, or b"" at the end. Past `timeout` it raises TimeoutError."""
        try:
            data = b"" if self._has_ended else self._socket.receive(timeout)
        except ServerUnavailableError:
            raise ConnectionResetError("the tunnel was cut") from None
        self._has_ended = not data
        return messages.as_bytes(data)

    def _send(self, data: bytes) -> None:
        try:
            self._socket.send(data)
        except ServerUnavailableError:
            raise ConnectionResetError("the tunnel was cut") from None

    def write(self, data: str | bytes) -> None:
        if data:
            self._send(messages.as_bytes(data))

    def end(self) -> None:
        """Say that no more will be written. The answer can still be read."""
        self._send(b"")
        self._wrote_all = True

    def close(self) -> None:
        """Unless both sides have ended, the program in the sandbox sees a reset."""
        self._socket.close(patiently=self._has_ended and self._wrote_all)
