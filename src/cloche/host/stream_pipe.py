"""A connection inside a guest, as a pipe for the gateway."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import anyio

from cloche.errors import ClocheError, GuestError, UnsupportedError
from cloche.host.channel import Channel, Stream, decoded
from cloche.host.replies import ANEW
from cloche.wire import frames

_DIAL_DEADLINE = 30


class StreamPipe:
    """The agent closes a stream only for a reset. A datagram is never cut in pieces."""

    def __init__(self, stream: Stream, *, is_stream: bool = True) -> None:
        self._stream, self._is_stream = stream, is_stream
        self.on_reset: Callable[[], object] = lambda: None
        self.on_close: Callable[[], object] = lambda: None
        stream.on_closed = lambda: self.on_reset()

    @classmethod
    async def open(cls, channel: Channel, op: str, **where: object) -> StreamPipe | None:
        """None if the guest has nothing there."""
        try:
            with anyio.fail_after(_DIAL_DEADLINE):
                if await channel.agents_version() < frames.WITH_NETWORK:
                    raise UnsupportedError("the sandbox's agent is too old for connections", ANEW)
                stream = channel.open(op, frames.CONNECT, **where)
                try:
                    has_answered = await stream.receive()
                except BaseException:
                    stream.close({"error": "reset"})
                    raise
        except TimeoutError:
            raise GuestError(f"the sandbox did not answer in {_DIAL_DEADLINE} s") from None
        if not has_answered and decoded(stream.closing or b"").get("error") != "refused":
            stream.outcome()
        return cls(stream) if has_answered else None

    async def read(self) -> bytes:
        stream, data = self._stream, b""
        try:
            while not data and (frame := await stream.receive(to_its_end=True)):
                data = frame[1]
        except ClocheError:
            raise ConnectionResetError("the sandbox has ended") from None
        if stream.closing is not None and not data:
            raise ConnectionResetError("the sandbox reset the connection")
        return data

    async def write(self, data: bytes) -> None:
        try:
            await self._stream.send(data, whole=not self._is_stream)
        except ClocheError:
            raise ConnectionResetError("the sandbox reset the connection") from None

    async def end(self) -> None:
        self._stream.end()

    def has_spoken(self) -> bool:
        return any(data for _, data in self._stream.inbox)

    def reply(self, outcome: Mapping[str, object]) -> None:
        self._stream.close(outcome)

    def close(self, *, in_order: bool) -> None:
        self._stream.close({} if in_order else {"error": "reset"})
        self.on_close()
