"""One epoch of a channel: its streams and their flow control. Bytes in, frames and bytes out."""

from __future__ import annotations

from cloche.wire import frames
from cloche.wire.frames import (
    CLOSE,
    CONNECT,
    CREDIT,
    DATA,
    END,
    HELD,
    HOLD,
    NOTE,
    OPEN,
    RESUME,
    ProtocolError,
)

WINDOW = 1 << 20
# There may be thousands of connections. Each starts narrow, and a few that are busy are widened.
NARROW_WINDOW, MAX_WIDENED = 96 << 10, 64
MAX_STREAMS = 4096
# Charged for each frame, so that a window can't be filled with a million empty ones.
FRAME_COST = 64
_ID_SPACE = 1 << 32


class _Flow:
    __slots__ = ("ended", "may_receive", "may_send", "owed", "taken", "window")

    def __init__(self, kind: int) -> None:
        self.window = NARROW_WINDOW if kind == CONNECT else WINDOW
        self.may_send = self.may_receive = self.window
        self.owed = self.taken = 0
        self.ended = False


class Session:
    """Either end may open a stream: the host's ids are odd, the guest's even."""

    def __init__(self, epoch: bytes, *, is_host: bool) -> None:
        self.epoch = epoch
        self._is_host = is_host
        self._last_id = int(is_host)
        self._flows: dict[int, _Flow] = {}
        self._widened: set[int] = set()

    def is_full(self) -> bool:
        return len(self._flows) >= MAX_STREAMS

    def open(self, request: bytes, kind: int = OPEN) -> tuple[int, bytes]:
        """Precondition: not is_full()."""
        while self._last_id == 0 or self._last_id in self._flows:
            self._last_id = (self._last_id + 2) % _ID_SPACE
        stream, self._last_id = self._last_id, (self._last_id + 2) % _ID_SPACE
        encoded = frames.encode(self.epoch, kind, stream, request)
        self._flows[stream] = _Flow(kind)
        return stream, encoded

    def can_send(self, stream: int, size: int) -> bool:
        flow = self._flows.get(stream)
        return flow is not None and flow.may_send >= size + FRAME_COST

    def room(self, stream: int) -> int:
        """The most that one frame should carry now."""
        flow = self._flows.get(stream)
        return min(max(flow.may_send - FRAME_COST, 0), frames.CHUNK) if flow else 0

    def send(self, stream: int, kind: int, payload: bytes) -> bytes:
        """A DATA or NOTE frame. Preconditions: can_send(). Three quarters of a window will fit."""
        self._flows[stream].may_send -= len(payload) + FRAME_COST
        return frames.encode(self.epoch, kind, stream, payload)

    def consumed(self, stream: int, size: int) -> bytes:
        """Note that a received frame has been dealt with. Returns credit to send, if it is due."""
        flow = self._flows.get(stream)
        if flow is None:
            return b""
        flow.owed += size + FRAME_COST
        if flow.owed < flow.window // 4:
            return b""
        owed, flow.owed = flow.owed, 0
        flow.taken += owed
        if flow.window < min(flow.taken, WINDOW) and len(self._widened) < MAX_WIDENED:
            self._widened.add(stream)
            owed, flow.window = owed + WINDOW - flow.window, WINDOW
        flow.may_receive += owed
        return frames.encode(self.epoch, CREDIT, stream, owed.to_bytes(4, "big"))

    def end(self, stream: int) -> bytes:
        return frames.encode(self.epoch, END, stream) if stream in self._flows else b""

    def close(self, stream: int, outcome: bytes) -> bytes:
        self._widened.discard(stream)
        if self._flows.pop(stream, None) is None:
            return b""
        return frames.encode(self.epoch, CLOSE, stream, outcome)

    def signal(self, kind: int) -> bytes:
        """A HOLD, HELD or RESUME frame."""
        return frames.encode(self.epoch, kind, 0)

    def receive(self, buffer: bytearray) -> tuple[int, int, bytes] | None:
        """Take the next frame and check it. It may be for a stream that this end has closed."""
        frame = frames.take_frame(buffer, self.epoch)
        if frame is not None:
            self._check(*frame)
        return frame

    def _check(self, kind: int, stream: int, payload: bytes) -> None:
        if HOLD <= kind <= RESUME:
            if stream or payload or (kind == HELD) != self._is_host:
                raise ProtocolError("a hold frame out of place")
        elif kind in (OPEN, CONNECT):
            if not stream or stream % 2 == self._is_host or stream in self._flows:
                raise ProtocolError(f"stream {stream} can't be opened from that end")
            if len(self._flows) >= 2 * MAX_STREAMS:
                raise ProtocolError("too many streams")
            self._flows[stream] = _Flow(kind)
        elif (flow := self._flows.get(stream)) is None:
            pass
        elif kind == CLOSE:
            del self._flows[stream]
            self._widened.discard(stream)
        elif kind == CREDIT:
            credit = int.from_bytes(payload[:4], "big")
            if len(payload) != 4 or flow.may_send + credit > WINDOW:
                raise ProtocolError("more credit than was spent")
            flow.may_send += credit
        elif flow.ended:
            raise ProtocolError("data after the end of a stream")
        elif kind in (DATA, NOTE):
            flow.may_receive -= len(payload) + FRAME_COST
            if flow.may_receive < 0:
                raise ProtocolError("more data than the window allows")
        else:
            flow.ended = True
