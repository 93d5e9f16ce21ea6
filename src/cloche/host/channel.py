"""The host's end of the protocol: requests to one agent, each on a stream of its own."""

from __future__ import annotations

import asyncio
import contextlib
import secrets
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, TypeVar

from cloche.errors import ClocheError, GuestError, InvalidArgumentError, LimitError
from cloche.host.pipes_unsafe import Pipes
from cloche.host.replies import refusal
from cloche.wire import frames
from cloche.wire.frames import ProtocolError
from cloche.wire.session import MAX_STREAMS, Session

Message = dict[str, Any]
T = TypeVar("T")

ANSWER_DEADLINE = 60
_MAX_UNWRITTEN = 64 << 20
_PAUSE_AT_UNWRITTEN = 4 << 20
_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.1
_MAX_CONNECT = 16 << 10
_MAX_STRAY_BYTES = 8 << 20
# Time in the server's loop that one guest's frames may take before the others get a turn.
_SLICE = 0.005


class Stream:
    def __init__(self, channel: Channel, number: int) -> None:
        self._channel, self._number = channel, number
        self.inbox: deque[tuple[int, bytes]] = deque()
        self.changed = asyncio.Event()
        self.closing: bytes | None = None
        self.has_ended = False
        self.on_closed: Callable[[], object] = lambda: None
        self._taken: int | None = None

    async def _change(self) -> None:
        if self._channel.failure:
            raise self._channel.failure
        self.changed.clear()
        await self.changed.wait()

    async def send(self, data: bytes, *, whole: bool = True) -> None:
        """Raises the agent's refusal, if it has closed the stream with one.

        Pieces are as large as a frame takes. Unless `whole`, they shrink to fit the window.
        """
        channel, start, pause = self._channel, 0, _FIRST_PAUSE
        while start < len(data):
            size = min(len(data) - start, frames.CHUNK)
            size = size if whole else min(size, channel.session.room(self._number) or size)
            if self.closing is not None:
                self.outcome()
                raise GuestError("the sandbox stopped reading")
            if channel.is_congested():
                await asyncio.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE))
            elif not channel.session.can_send(self._number, size):
                await self._change()
            else:
                piece, start, pause = data[start : start + size], start + size, _FIRST_PAUSE
                channel.write(channel.session.send(self._number, frames.DATA, piece))

    def end(self) -> None:
        self._channel.write(self._channel.session.end(self._number))

    async def receive(self, *, to_its_end: bool = False) -> tuple[int, bytes] | None:
        """The next (kind, payload), or None once closed. Asking gives credit for the last one."""
        if self._taken is not None:
            self._channel.write(self._channel.session.consumed(self._number, self._taken))
            self._taken = None
        while not self.inbox:
            if self.closing is not None or (to_its_end and self.has_ended):
                return None
            await self._change()
        self._taken = len(self.inbox[0][1])
        return self.inbox.popleft()

    def outcome(self) -> Message:
        """Precondition: receive() has returned None."""
        message = decoded(self.closing or b"")
        if "error" in message:
            raise refusal(message)
        return message

    async def finish(self) -> Message:
        if await self.receive():
            raise GuestError("the sandbox sent data that was not asked for")
        return self.outcome()

    def close(self, outcome: Mapping[str, object] = {}) -> None:
        if self._channel.streams.pop(self._number, None):
            self.closing = frames.pack(dict(outcome))
            self.changed.set()
            self._channel.write(self._channel.session.close(self._number, self.closing))


class Channel:
    def __init__(
        self,
        ends: tuple[int, int],
        on_violation: Callable[[str], None],
        before_write: Callable[[], None] = lambda: None,
    ) -> None:
        self.written, self._before_write = asyncio.Event(), before_write
        self.session = Session(secrets.token_bytes(frames.EPOCH_BYTES), is_host=True)
        self.streams: dict[int, Stream] = {}
        self.failure: ClocheError | None = None
        self._on_violation = on_violation
        self._pipes = Pipes(ends, self._on_data, self._on_end)
        self._buffer = bytearray()
        self.version: int | None = None
        """The agent's, once it has greeted."""
        self.on_connect: Callable[[Stream, Message], None] | None = None
        self._stray_bytes = 0
        self._held: list[bytes] | None = None
        self._holds = 0
        self._agent_held, self._greeted = asyncio.Event(), asyncio.Event()

    def greet(self, preamble: bytes = b"") -> None:
        """Requests may follow at once, without waiting for the agent's greeting."""
        self._before_write()
        self._pipes.write(preamble + frames.hello(self.session.epoch))

    async def agents_version(self) -> int:
        await self._greeted.wait()
        if self.failure:
            raise self.failure
        assert self.version is not None
        return self.version

    def write(self, data: bytes) -> None:
        self._before_write()
        self.written.set()
        if self._held is not None:
            self._held.append(data)
        elif self._pipes.unwritten > _MAX_UNWRITTEN:
            self._violated("the agent stopped reading its channel")
        else:
            self._pipes.write(data)

    def is_congested(self) -> bool:
        busy = self._held is not None or self._pipes.unwritten > _PAUSE_AT_UNWRITTEN
        return busy and not self.failure

    def open(self, op: str, kind: int = frames.OPEN, /, **arguments: object) -> Stream:
        """The caller closes the stream."""
        if self.failure:
            raise self.failure
        request = frames.pack({"op": op, **arguments})
        if len(request) > frames.MAX_PAYLOAD:
            raise InvalidArgumentError(
                f"the command and its environment take over {frames.MAX_PAYLOAD >> 10} KiB",
                "Put large input in a file, or on standard input.",
            )
        if self.session.is_full():
            raise LimitError(f"the sandbox has {MAX_STREAMS} commands and transfers under way")
        number, data = self.session.open(request, kind)
        stream = self.streams[number] = Stream(self, number)
        self.write(data)
        return stream

    async def call(
        self, op: str, patience: float = ANSWER_DEADLINE, **arguments: object
    ) -> Message:
        with contextlib.closing(self.open(op, **arguments)) as stream:
            return await self.in_time(stream.finish(), patience)

    async def in_time(self, answer: Awaitable[T], patience: float = ANSWER_DEADLINE) -> T:
        """Time for which the channel is held does not count against the agent."""
        waiting = asyncio.ensure_future(answer)
        try:
            while True:
                holds = self._holds
                if (await asyncio.wait([waiting], timeout=patience))[0]:
                    return waiting.result()
                if self._held is None and self._holds == holds:
                    raise GuestError(f"the sandbox did not answer in {patience:g} s")
        finally:
            waiting.cancel()

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Nothing crosses the channel meanwhile, so a checkpoint holds no half of a frame."""
        self._agent_held.clear()
        self.write(self.session.signal(frames.HOLD))
        backlog: list[bytes] = []
        self._held = backlog
        try:
            try:
                if not self.failure:
                    await asyncio.wait_for(self._agent_held.wait(), ANSWER_DEADLINE)
            except asyncio.TimeoutError:
                raise GuestError(f"the sandbox did not answer in {ANSWER_DEADLINE} s") from None
            if self.failure:
                raise self.failure
            yield
        finally:
            self._held, self._holds = None, self._holds + 1
            self._pipes.write(b"".join([self.session.signal(frames.RESUME), *backlog]))

    def close(self, failure: ClocheError) -> None:
        """All that waits on the channel, now or later, gets this error."""
        self.failure = self.failure or failure
        self._pipes.close()
        self._agent_held.set()
        self._greeted.set()
        for stream in self.streams.values():
            stream.changed.set()

    def _on_end(self) -> None:
        # Whoever watches the machine will close the channel, with the reason.
        self._pipes.rest(1)

    def _on_data(self, data: bytes) -> None:
        self._buffer += data
        started = time.monotonic()
        try:
            if self.version is not None or self._find_greeting(len(data)):
                while not self.failure and (frame := self.session.receive(self._buffer)):
                    self._dispatch(*frame)
        except ProtocolError as error:
            self._violated(str(error))
        if (spent := time.monotonic() - started) > _SLICE:
            self._pipes.rest(spent * 4)

    def _find_greeting(self, count: int) -> bool:
        if greeting := frames.take_hello(self._buffer, self.session.epoch):
            if greeting[1] > frames.VERSION:
                raise ProtocolError(f"protocol version {greeting[1]}, from a newer release")
            self.version = greeting[1]
            self._greeted.set()
            return True
        self._stray_bytes += count
        if self._stray_bytes > _MAX_STRAY_BYTES:
            raise ProtocolError("no greeting")
        return False

    def _dispatch(self, kind: int, number: int, payload: bytes) -> None:
        if kind == frames.HELD:
            self._agent_held.set()
        elif kind == frames.CONNECT and self.on_connect:
            self.streams[number] = Stream(self, number)
            self.on_connect(self.streams[number], frames.unpack(payload[:_MAX_CONNECT]))
        elif kind in (frames.OPEN, frames.CONNECT):
            self.write(self.session.close(number, frames.pack({"error": "unsupported"})))
        elif stream := self.streams.get(number):
            if kind == frames.CLOSE:
                stream.closing = payload
                del self.streams[number]
                stream.on_closed()
            elif kind == frames.END:
                stream.has_ended = True
            elif kind in (frames.DATA, frames.NOTE):
                stream.inbox.append((kind, payload))
            stream.changed.set()

    def _violated(self, reason: str) -> None:
        self._pipes.close()
        self._on_violation(reason)


def decoded(payload: bytes) -> Message:
    try:
        return frames.unpack(payload)
    except ProtocolError as error:
        raise GuestError(f"the sandbox sent {error}") from None
