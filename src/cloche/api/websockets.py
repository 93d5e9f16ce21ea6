"""The API's WebSockets: accepting one, and one as a pipe for bytes."""

from __future__ import annotations

import asyncio
import base64
import contextlib
from collections.abc import Coroutine
from typing import Any

from starlette.datastructures import Headers
from starlette.types import Message, Scope
from starlette.websockets import WebSocket, WebSocketDisconnect

from cloche.network.pipes import Pipe, beside, first_of, join_and_close

MAX_MESSAGE = 1 << 20
PROTOCOL, _KEY = "cloche", "cloche.key."
GONE = "cloche.gone"
"""An extension of the scope, whose `event` is set when the connection is lost."""
_PIECE, _GRACE = 256 << 10, 10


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

    async def serve(self, *works: Coroutine[Any, Any, object]) -> None:
        """Until one of them ends, whose error is raised, or the client has gone."""
        async with contextlib.AsyncExitStack() as stack:
            tasks = [
                await stack.enter_async_context(beside(it)) for it in (*works, self.abandoned())
            ]
            await first_of(*tasks)
            next(each for each in tasks if each.done()).result()

    async def abandoned(self) -> None:
        """Some time after the client has gone, even if its last messages have yet to be read."""
        await self._websocket.scope["extensions"][GONE]["event"].wait()
        await asyncio.sleep(_GRACE)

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
        self._socket, self._read_all, self._wrote_all = socket, asyncio.Event(), False

    async def carry(self, far: Pipe) -> None:
        """Closes `far`. Raises OSError for a break, and else returns when the client closes."""
        async with (
            beside(join_and_close(self, far)) as joined,
            beside(self._closed_after_its_end()) as closed,
            beside(self._socket.abandoned()) as abandoned,
        ):
            await first_of(joined, closed, abandoned)
            if not (joined.done() or self._wrote_all):
                raise ConnectionResetError
            await joined
            # To close first would lose what a slow client has yet to read.
            await closed

    async def _closed_after_its_end(self) -> None:
        await self._read_all.wait()
        with contextlib.suppress(OSError):
            await self._socket.receive()

    async def read(self) -> bytes:
        if isinstance(data := await self._socket.receive(), str):
            raise ConnectionError("a text message in a tunnel")
        if not data:
            self._read_all.set()
        return data

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), _PIECE):
            await self._socket.send(data[start : start + _PIECE])

    async def end(self) -> None:
        await self._socket.send(b"")
        self._wrote_all = True

    def close(self, *, in_order: bool) -> None:
        """The route that accepted the WebSocket closes it."""
