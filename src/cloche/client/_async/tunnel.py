"""A TCP connection into a sandbox, by way of the API."""

from __future__ import annotations

from cloche.client import messages
from cloche.client._async.socket import AsyncSocket
from cloche.errors import ServerUnavailableError


class AsyncTunnel:
    """As with a socket, one caller may read while another writes, and a break is an OSError."""

    def __init__(self, socket: AsyncSocket) -> None:
        self._socket, self._has_ended, self._wrote_all = socket, False, False

    async def __aenter__(self) -> AsyncTunnel:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def read(self, timeout: float | None = None) -> bytes:
        """The next piece, or b"" at the end. Past `timeout` it raises TimeoutError."""
        try:
            data = b"" if self._has_ended else await self._socket.receive(timeout)
        except ServerUnavailableError:
            raise ConnectionResetError("the tunnel was cut") from None
        self._has_ended = not data
        return messages.as_bytes(data)

    async def _send(self, data: bytes) -> None:
        try:
            await self._socket.send(data)
        except ServerUnavailableError:
            raise ConnectionResetError("the tunnel was cut") from None

    async def write(self, data: str | bytes) -> None:
        if data:
            await self._send(messages.as_bytes(data))

    async def end(self) -> None:
        """Say that no more will be written. The answer can still be read."""
        await self._send(b"")
        self._wrote_all = True

    async def close(self) -> None:
        """Unless both sides have ended, the program in the sandbox sees a reset."""
        await self._socket.close(patiently=self._has_ended and self._wrote_all)
