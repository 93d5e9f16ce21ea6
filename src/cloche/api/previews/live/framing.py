"""A WebSocket that ends here, in front of a plain connection into the guest."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from websockets.datastructures import Headers as HandshakeHeaders
from websockets.frames import DATA_OPCODES, Frame
from websockets.http11 import Request as Handshake
from websockets.protocol import OPEN, SERVER, Protocol
from websockets.server import ServerProtocol

from cloche.api.previews import pages
from cloche.network.http.messages import Headers, Request
from cloche.network.pipes import Pipe, Wrapped

_MAX_MESSAGE, _AHEAD = 2 << 20, 4


def acceptance(request: Request) -> Headers:
    """Those of the 101."""
    try:
        pairs = [(name.decode(), value.decode()) for name, value in request.headers.pairs]
        response = ServerProtocol().accept(Handshake(request.target, HandshakeHeaders(pairs)))
    except ValueError:
        raise pages.not_a_websocket() from None
    if response.status_code != 101 or request.method != "GET":
        raise pages.not_a_websocket()
    return Headers((name.encode(), value.encode()) for name, value in response.headers.raw_items())


class Framed(Wrapped):
    """It is read and written in frames. `allowed_of` sees all that would go to the guest."""

    def __init__(self, inner: Pipe, allowed_of: Callable[[bytes], bytes]) -> None:
        super().__init__(inner)
        self._allowed_of = allowed_of
        self._protocol = Protocol(SERVER, state=OPEN, max_size=_MAX_MESSAGE)
        self._outgoing = asyncio.Queue[bytes](_AHEAD)
        self._pump = asyncio.create_task(self._carry_out())

    async def _carry_out(self) -> None:
        try:
            while (data := await self.inner.read()) and self._protocol.state is OPEN:
                self._protocol.send_binary(data)
                await self._flush()
        except OSError:
            pass
        if self._protocol.state is OPEN:
            self._protocol.send_close(1001)
            await self._flush()
        await self._outgoing.put(b"")

    async def _flush(self) -> None:
        for piece in self._protocol.data_to_send():
            await self._outgoing.put(piece)

    async def read(self) -> bytes:
        return await self._outgoing.get()

    async def write(self, data: bytes) -> None:
        self._protocol.receive_data(data)
        for frame in self._protocol.events_received():
            if isinstance(frame, Frame) and frame.opcode in DATA_OPCODES:
                try:
                    await self.inner.write(self._allowed_of(bytes(frame.data)))
                except OSError:
                    self.inner.close(in_order=False)
                    raise
        await self._flush()

    def close(self, *, in_order: bool) -> None:
        self._pump.cancel()
        self.inner.close(in_order=in_order)
