"""HTTP/2 on a pipe, as far as a client and a server are alike."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import H2Error
from h2.settings import SettingCodes

from cloche.network.http import framing
from cloche.network.http.http1 import Malformed
from cloche.network.http.messages import Body, Pairs
from cloche.network.pipes import Pipe, beside

_PIECE = 64 << 10
_PREFACE = 24
_PAUSE_SENDERS, _PAUSE_READING = 256 << 10, 2 << 20
_STREAMS_IN_A_WINDOW = 16
Pause = Callable[[], Awaitable[None]]


class _Connection(H2Connection):
    def _receive_goaway_frame(self, frame: Any) -> tuple[list[Any], list[events.Event]]:
        """h2 would drop the streams under way, which a server that says this goes on to answer."""
        (event := events.ConnectionTerminated()).last_stream_id = frame.last_stream_id
        return [], [event]


class Stream(Body):
    def __init__(self, link: Link, number: int) -> None:
        super().__init__()
        self._link, self.number = link, number
        self.head: Pairs | None = None
        self.data, self.changed = bytearray(), asyncio.Event()
        self.is_over = self.is_reset = False
        self.on_close: Callable[[], object] = lambda: None

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self.is_reset:
                raise ConnectionResetError("the stream was reset")
            self.changed.clear()
            await self.changed.wait()

    def is_ready(self) -> bool:
        return bool(self.data or self.is_over)

    async def read(self) -> bytes:
        await self.until(self.is_ready)
        return self._take(_PIECE)

    def _take(self, most: int) -> bytes:
        data = bytes(self.data[:most])
        del self.data[:most]
        self._link.give_credit(len(data), self.number)
        return data

    def send_head(self, pairs: Pairs, *, is_last: bool) -> None:
        with self._link.acting() as state:
            state.send_headers(self.number, pairs, is_last)

    async def send_body(self, body: Body) -> None:
        while data := memoryview(await body.read()):
            while data:
                await self._link.has_room.wait()
                await self.until(self._room)
                with self._link.acting() as state:
                    state.send_data(self.number, bytes(data[: (room := self._room())]))
                data = data[room:]
        if body.trailers:
            self.send_head(body.trailers, is_last=True)
        else:
            with self._link.acting() as state:
                state.end_stream(self.number)

    def _room(self) -> int:
        if self.is_reset:
            return 0
        with self._link.acting() as state:
            window = state.local_flow_control_window(self.number)
            return max(min(window, state.max_outbound_frame_size, _PAUSE_SENDERS), 0)

    def close(self, code: ErrorCodes = ErrorCodes.CANCEL) -> None:
        if self._link.streams.pop(self.number, None):
            self._take(len(self.data))
            with contextlib.suppress(OSError), self._link.acting() as state:
                state.reset_stream(self.number, code)
            self.mark_reset()
            self.on_close()

    def mark_reset(self) -> None:
        self.is_reset = True
        self.changed.set()


class Link:
    """`window` is how much of each stream may wait here. `pause` is awaited after each frame."""

    def __init__(self, pipe: Pipe, window: int, pause: Pause, *, is_client: bool) -> None:
        self._pipe, self._out, self._pause = pipe, bytearray(), pause
        self._frames = framing.Frames(framing.http2, 0 if is_client else _PREFACE)
        self.streams: dict[int, Stream] = {}
        self.has_room, self._has_output = asyncio.Event(), asyncio.Event()
        self.is_leaving = False
        self.state = _Connection(H2Configuration(client_side=is_client))
        self.has_room.set()
        with self.acting() as state:
            state.initiate_connection()
            no_push: dict[int, int] = {SettingCodes.ENABLE_PUSH: 0} if is_client else {}
            state.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: window, **no_push})
            state.increment_flow_control_window(_STREAMS_IN_A_WINDOW * window)

    @contextlib.contextmanager
    def acting(self) -> Iterator[H2Connection]:
        try:
            yield self.state
        except H2Error:
            raise Malformed("HTTP/2 that is malformed, or a stream that has ended") from None
        finally:
            if data := self.state.data_to_send():
                self._out += data
                self._has_output.set()
                if len(self._out) > _PAUSE_SENDERS:
                    self.has_room.clear()

    def give_credit(self, size: int, number: int) -> None:
        with contextlib.suppress(OSError), self.acting() as state:
            if size:
                state.acknowledge_received_data(size, number)

    async def run(self, on_request: Callable[[Stream], object] = Stream.close) -> None:
        """Until the peer leaves. No stream outlives it."""
        try:
            async with beside(self._write()):
                while data := await self._pipe.read():
                    for piece in self._frames.pieces(data):
                        with self.acting() as state:
                            for event in state.receive_data(piece):
                                self._take(event, on_request)
                        await self._pause()
                        if len(self._out) > _PAUSE_READING:
                            await self.has_room.wait()
        finally:
            self.is_leaving = True
            self.has_room.set()
            for stream in self.streams.values():
                stream.mark_reset()

    async def _write(self) -> None:
        while await self._has_output.wait():
            data, self._out = bytes(self._out), bytearray()
            self._has_output.clear()
            self.has_room.set()
            # The reader will meet the same failure, after all that came before it.
            with contextlib.suppress(OSError):
                await self._pipe.write(data)

    def _take(self, event: Any, on_request: Callable[[Stream], object]) -> None:
        number: int = getattr(event, "stream_id", 0)
        if isinstance(event, events.RequestReceived):
            self.streams[number] = Stream(self, number)
            on_request(self.streams[number])
        stream = self.streams.get(number)
        if isinstance(event, events.DataReceived):
            kept = len(event.data) if stream else 0
            self.give_credit(event.flow_controlled_length - kept, number)
        for each in [stream] if stream else () if number else self.streams.values():
            _update(each, event)
        if isinstance(event, events.ConnectionTerminated):
            self.is_leaving = True
            for each in self.streams.values() if self.state.config.client_side else ():
                if each.number > (event.last_stream_id or 0):
                    each.mark_reset()


def _update(stream: Stream, event: Any) -> None:
    if isinstance(event, (events.RequestReceived, events.ResponseReceived)):
        stream.head = [(bytes(name), bytes(value)) for name, value in event.headers]
    elif isinstance(event, events.DataReceived):
        stream.data += event.data
    elif isinstance(event, events.TrailersReceived):
        stream.trailers = [(bytes(name), bytes(value)) for name, value in event.headers]
    elif isinstance(event, events.StreamEnded):
        stream.is_over = True
    elif isinstance(event, events.StreamReset):
        stream.mark_reset()
    stream.changed.set()
