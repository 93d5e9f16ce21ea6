"""Serves a guest's HTTP/1.1."""

from __future__ import annotations

import anyio
import h11

from cloche.network.http.http1 import Incoming, Malformed, Wire, built
from cloche.network.http.messages import Answerer, Body, Headers, Request, Response, plain_response
from cloche.network.pipes import Pipe, join

_LINGER = 5


class _Upload(Incoming):
    async def read(self) -> bytes:
        if self._wire.state.they_are_waiting_for_100_continue:
            await self._wire.send(h11.InformationalResponse(status_code=100, headers=[]))
        return await super().read()


async def serve_http1(pipe: Pipe, answer: Answerer) -> Pipe | None:
    """Returns the rest of the connection, if a CONNECT was granted."""
    wire = Wire(h11.SERVER, pipe)
    try:
        while isinstance(head := await wire.next(), h11.Request):
            async with answer(request := await _request(wire, head)) as response:
                await _send(wire, head, response)
                if response.tunnel:
                    await join(wire.rest(), response.tunnel)
                    return None
            if wire.state.our_state is h11.SWITCHED_PROTOCOL:
                return wire.rest()
            if request.body and not await _is_read_to_its_end(request.body):
                break
            if (wire.state.our_state, wire.state.their_state) != (h11.DONE, h11.DONE):
                break
            wire.state.start_next_cycle()
    except Malformed as error:
        if wire.state.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            raise
        text, last = f"Cloche's gateway got {error}.\n", (b"Connection", b"close")
        await _send(wire, None, plain_response(400, "Bad Request", text, last))
    await pipe.end()
    return None


async def _request(wire: Wire, head: h11.Request) -> Request:
    headers = Headers(head.headers.raw_items())
    length, is_chunked = headers.get(b"content-length"), headers.get(b"transfer-encoding")
    if length and is_chunked:
        raise Malformed("a request with both Content-Length and Transfer-Encoding")
    request = Request(head.method.decode(), head.target.decode(), headers)
    if is_chunked or int(length or 0):
        request.body = _Upload(wire)
    else:
        await wire.next()
    return request


async def _send(wire: Wire, head: h11.Request | None, response: Response) -> None:
    kind = h11.InformationalResponse if response.tunnel else h11.Response
    fields = {"status_code": response.status, "reason": response.reason}
    wire.queue(built(kind, headers=response.headers.pairs, **fields))
    if wire.state.our_state is h11.SWITCHED_PROTOCOL:
        await wire.send()
        return
    is_chunked = not response.headers.get(b"content-length") and head and head.http_version > b"1.0"
    is_empty = response.is_empty(head.method.decode() if head else "")
    if is_empty:
        await response.body.read()
    await wire.send_body(None if is_empty else response.body, bool(is_chunked))


async def _is_read_to_its_end(body: Body) -> bool:
    """Many clients look at the answer only when they have sent all, and a reset would hide it."""
    while True:
        with anyio.move_on_after(_LINGER) as patience:
            if not await body.read():
                return True
        if patience.cancelled_caught:
            return False
