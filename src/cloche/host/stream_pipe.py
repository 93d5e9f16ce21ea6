"""A connection inside a guest, as a pipe for the gateway."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import anyio

from cloche.errors import ClocheError
from cloche.host.channel import Channel, Stream
from cloche.network.resolver import Unreachable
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
    async def dial(cls, channel: Channel, port: int, name: str) -> StreamPipe:
        """To a port on the guest's loopback."""
        try:
            if (channel.version or 0) < frames.WITH_NETWORK:
                raise Unreachable(f"the agent of the sandbox {name!r} is too old for connections")
            stream = channel.open("dial", frames.CONNECT, port=port)
            try:
                with anyio.fail_after(_DIAL_DEADLINE):
                    has_answered = await stream.receive()
                if not has_answered:
                    raise Unreachable(f"nothing listens on port {port} of the sandbox {name!r}")
            except BaseException:
                stream.close({"error": "reset"})
                raise
        except (ClocheError, TimeoutError):
            raise Unreachable(f"the sandbox {name!r} does not answer") from None
        return cls(stream)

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
