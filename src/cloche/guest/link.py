"""The agent's end of the channel: streams for the loop's callbacks and for worker threads."""

from __future__ import annotations

import os
import threading
from collections import deque

from cloche.guest.loop import READ, WRITE, Loop
from cloche.guest.refusal import outcome_of
from cloche.guest.standstill import Standstill
from cloche.wire import frames
from cloche.wire.session import Session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Message = dict[str, Any]

_PAGE, _SMALL_READ, _LARGE_READ = 4 << 10, 16 << 10, 512 << 10


class Abandoned(Exception):
    """The host closed the stream, or is gone."""


class Stream:
    """`on_change` runs in the loop when data, credit, the end or a close arrives."""

    def __init__(self, link: Link, session: Session, number: int) -> None:
        self._link, self._session, self._number = link, session, number
        self.changed = threading.Condition(link.lock)
        self.on_change: Callable[[], object] | None = None
        self.in_one_write = link.in_one_write
        self.inbox: deque[bytes] = deque()
        self.ended = self.closed = False
        self.outcome: Message | None = None
        """The host's, if it closed the stream."""

    def room(self) -> int:
        return 0 if self.closed else self._session.room(self._number)

    def end(self) -> None:
        with self.changed:
            if not self.closed:
                self._link.write(self._session.end(self._number))

    def take(self) -> bytes:
        """The next piece, with credit for it. Precondition: there is one."""
        with self.changed:
            piece = self.inbox.popleft()
            if not self.closed:
                self._link.write(self._session.consumed(self._number, len(piece)))
            return piece

    def try_send(self, payload: bytes, kind: int = frames.DATA) -> bool:
        with self.changed:
            if self.closed or not self._session.can_send(self._number, len(payload)):
                return False
            self._link.write(self._session.send(self._number, kind, payload))
            return True

    def send(self, payload: bytes, kind: int = frames.DATA) -> None:
        """Waits for credit: for worker threads only."""
        with self.changed:
            while not self.try_send(payload, kind):
                if self.closed:
                    raise Abandoned
                self.changed.wait()

    def receive(self) -> bytes:
        """The next piece, or b"" at the end. Waits: for worker threads only."""
        with self.changed:
            self.changed.wait_for(lambda: self.inbox or self.ended or self.closed)
            if self.closed:
                raise Abandoned
            return self.take() if self.inbox else b""

    def close(self, outcome: Message) -> None:
        with self.changed:
            if not self.closed:
                self.closed = True
                del self._link.streams[self._number]
                self._link.write(self._session.close(self._number, frames.pack(outcome)))

    def notify(self) -> None:
        with self.changed:
            self.changed.notify_all()
        if self.on_change:
            self.on_change()


class Link:
    def __init__(self, loop: Loop, on_open: Callable[[Stream, Message], None]) -> None:
        self.lock = threading.RLock()
        self.streams: dict[int, Stream] = {}
        self._loop, self._on_open, self.standstill = loop, on_open, Standstill()
        self._unwritten: deque[memoryview] = deque()
        self._session: Session | None = None
        self._buffer = bytearray()
        self._held: list[bytes] | None = None
        self._read_size = _SMALL_READ
        loop.watch(0, READ, self._on_readable)

    def connect(self, request: Message) -> Stream | None:
        """A stream to the host's gateway, if there is a host and room for one."""
        with self.lock:
            if not self._session or self._session.is_full():
                return None
            number, data = self._session.open(frames.pack(request), frames.CONNECT)
            stream = self.streams[number] = Stream(self, self._session, number)
            self.write(data)
            return stream

    def in_one_write(self, work: Callable[[], object]) -> None:
        """Each write wakes the host, which costs more than the frames do."""
        with self.lock:
            if self._held is not None:
                work()
                return
            gathered: list[bytes] = []
            self._held = gathered
            try:
                work()
            finally:
                self._held = None
                self.write(b"".join(gathered))

    def write(self, data: bytes) -> None:
        """Precondition: the lock is held. Streams' windows bound what can wait here."""
        if self._held is not None:
            self._held.append(data)
        elif data:
            self._unwritten.append(memoryview(data))
            if len(self._unwritten) == 1:
                self._flush()

    def _flush(self) -> None:
        with self.lock:
            try:
                while self._unwritten:
                    self._unwritten[0] = self._unwritten[0][os.write(1, self._unwritten[0]) :]
                    if not self._unwritten[0]:
                        self._unwritten.popleft()
            except BlockingIOError:
                self._loop.watch(1, WRITE, self._flush)
                return
            except BrokenPipeError:
                # The host died. Streams stall for want of credit until the next one greets us.
                self._unwritten.clear()
            self._loop.unwatch(1)

    def _read(self) -> None:
        # A large read costs a fresh mapping, so it is kept for when data comes in bulk.
        self._buffer += (data := os.read(0, self._read_size))
        self._read_size = _LARGE_READ if len(data) >= _SMALL_READ else _SMALL_READ
        # A virtio port gives a page at a time. Only such a port is non-blocking.
        if len(data) == _PAGE and not os.get_blocking(0):
            for _ in range(_LARGE_READ // _PAGE):
                self._buffer += os.read(0, _PAGE)

    def _on_readable(self) -> None:
        try:
            self._read()
        except BlockingIOError:
            pass
        while self._session or self._greet():
            try:
                with self.lock:
                    frame = self._session.receive(self._buffer) if self._session else None
            except frames.ProtocolError:
                self._drop_session()
                continue
            if frame is None:
                return
            self._dispatch(*frame)

    def _greet(self) -> bool:
        if not (greeting := frames.take_hello(self._buffer)):
            return False
        with self.lock:
            self._session = Session(greeting[0], is_host=False)
            self.write(frames.hello(greeting[0]))
        return True

    def _drop_session(self) -> None:
        with self.lock:
            dropped, self.streams = self.streams, {}
            self._session = self._held = None
            self._unwritten.clear()
            for stream in dropped.values():
                stream.closed = True
        for stream in dropped.values():
            stream.notify()

    def _dispatch(self, kind: int, number: int, payload: bytes) -> None:
        if not self._session:
            return
        if kind in (frames.OPEN, frames.CONNECT):
            opened = self.streams[number] = Stream(self, self._session, number)
            try:
                self._on_open(opened, frames.unpack(payload))
            except Exception as error:
                opened.close(outcome_of(error))
            return
        if kind in (frames.HOLD, frames.RESUME):
            self.standstill.begin() if kind == frames.HOLD else self.standstill.end()
        with self.lock:
            if kind == frames.HOLD:
                self.write(self._session.signal(frames.HELD))
                self._held = self._held or []
            elif kind == frames.RESUME:
                backlog, self._held = self._held or [], None
                self.write(b"".join(backlog))
            if not (stream := self.streams.get(number)):
                return
            if kind == frames.DATA and payload:
                stream.inbox.append(payload)
            elif kind == frames.END:
                stream.ended = True
            elif kind == frames.CLOSE:
                stream.closed, stream.outcome = True, frames.unpack(payload)
                del self.streams[number]
        stream.notify()
