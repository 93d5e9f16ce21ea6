"""The API's WebSockets: accepting one, and one as a pipe for bytes."""

from __future__ import annotations

import base64
import contextlib

from starlette.datastructures import Headers
from starlette.types import Message, Scope
from starlette.websockets import WebSocket, WebSocketDisconnect

MAX_MESSAGE = 1 << 20
PROTOCOL, _KEY = "cloche", "cloche.key."
_PIECE = 256 << 10


def key_in(scope: Scope) -> str | None:
    """A browser can't set a WebSocket's headers, so it offers the key as a subprotocol."""
    scheme, _, key = Headers(scope=scope).get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return key.strip()
    for offer in scope.get("subprotocols", ()):
        with contextlib.suppress(ValueError):
            if offer.startswith(_KEY):
                return base64.urlsafe_b64decode(offer.removeprefix(_KEY) + "==").decode()
    return None


class Socket:
    """Raises ConnectionResetError once the client has gone."""

    def __init__(self, websocket: WebSocket) -> None:
        self._websocket = websocket

    @classmethod
    async def accept(cls, websocket: WebSocket) -> Socket:
        offered = PROTOCOL in websocket.scope.get("subprotocols", ())
        with contextlib.suppress(OSError):
            await websocket.accept(PROTOCOL if offered else None)
        return cls(websocket)

    async def receive(self) -> bytes | str:
        try:
            message = await self._websocket.receive()
        except RuntimeError:
            raise ConnectionResetError from None
        if message["type"] != "websocket.receive":
            raise ConnectionResetError
        data: bytes | str = message.get("text") or message.get("bytes") or b""
        return data

    async def _send(self, message: Message) -> None:
        try:
            await self._websocket.send(message)
        except (WebSocketDisconnect, RuntimeError, OSError):
            raise ConnectionResetError from None

    async def send(self, data: bytes | str) -> None:
        await self._send(
            {"type": "websocket.send", "text" if isinstance(data, str) else "bytes": data}
        )

    async def close(self, code: int = 1000) -> None:
        with contextlib.suppress(OSError):
            await self._send({"type": "websocket.close", "code": code})


class Tunnel:
    """Messages are binary, and an empty one says that no more follow in its direction."""

    def __init__(self, socket: Socket) -> None:
        self._socket = socket

    async def read(self) -> bytes:
        if isinstance(data := await self._socket.receive(), str):
            raise ConnectionError("a text message in a tunnel")
        return data

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), _PIECE):
            await self._socket.send(data[start : start + _PIECE])

    async def end(self) -> None:
        await self._socket.send(b"")

    def close(self, *, in_order: bool) -> None:
        """The route that accepted the WebSocket closes it."""
