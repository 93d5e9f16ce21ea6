"""HTTP/1.1 on a pipe, as far as a client and a server are alike."""

from __future__ import annotations

import asyncio
import itertools
from typing import Any

import h11

from cloche.network.http.messages import MAX_HEAD, Body
from cloche.network.pipes import Pipe, Prefixed

_GATHERED = 32 << 10
_EVENTS_AT_A_TURN = 64


class Malformed(ConnectionError):
    """The peer's HTTP, or HTTP that it would have us send. The text never quotes it."""


class Wire:
    def __init__(self, role: Any, pipe: Pipe) -> None:
        self.state, self.pipe = h11.Connection(role, MAX_HEAD), pipe
        self._next: Any = h11.NEED_DATA
        self._out, self._events = b"", itertools.count(1)

    def peek(self) -> Any:
        try:
            if self._next is h11.NEED_DATA or self._next is h11.PAUSED:
                self._next = self.state.next_event()
        except h11.RemoteProtocolError as error:
            if error.error_status_hint == 431:
                raise Malformed(f"an HTTP head of over {MAX_HEAD} bytes") from None
            raise Malformed("HTTP that is malformed or cut short") from None
        return self._next

    async def next(self) -> Any:
        # One read can hold thousands of chunks.
        if not next(self._events) % _EVENTS_AT_A_TURN:
            await asyncio.sleep(0)
        while self.peek() is h11.NEED_DATA:
            self.state.receive_data(await self.pipe.read())
        event, self._next = self._next, h11.NEED_DATA
        return event

    def rest(self) -> Pipe:
        """The connection from where HTTP has ended."""
        return Prefixed(self.pipe, self.state.trailing_data[0])

    def queue(self, *events: h11.Event) -> None:
        try:
            self._out += b"".join(self.state.send(event) or b"" for event in events)
        except h11.LocalProtocolError:
            raise Malformed("a message that HTTP/1.1 can't carry") from None

    async def send(self, *events: h11.Event) -> None:
        self.queue(*events)
        data, self._out = self._out, b""
        if data:
            await self.pipe.write(data)

    async def send_body(self, body: Body | None, is_chunked: bool) -> None:
        """After a head that was queued. What is ready at once goes in one write."""
        while body:
            if len(self._out) > _GATHERED or not body.is_ready():
                await self.send()
            if not (data := await body.read()):
                break
            self.queue(h11.Data(data))
        await self.send(
            built(h11.EndOfMessage, headers=body.trailers if body and is_chunked else [])
        )


def built(kind: Any, **fields: object) -> h11.Event:
    try:
        event: h11.Event = kind(**fields)
    except (h11.LocalProtocolError, UnicodeError):
        raise Malformed("a message that HTTP/1.1 can't carry") from None
    return event


class Incoming(Body):
    def __init__(self, wire: Wire) -> None:
        super().__init__()
        self._wire, self.is_over = wire, False

    def is_ready(self) -> bool:
        return self.is_over or self._wire.peek() is not h11.NEED_DATA

    async def read(self) -> bytes:
        if self.is_over:
            return b""
        if isinstance(event := await self._wire.next(), h11.Data):
            return bytes(event.data)
        self.is_over, self.trailers = True, event.headers.raw_items()
        return b""
