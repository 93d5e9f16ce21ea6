"""A command's standard input: writes in order, each at most once, none blocking the agent."""

from __future__ import annotations

import os
from collections import deque

from cloche.guest.loop import WRITE, Loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from cloche.guest.link import Message

    Done = Callable[[Message], None]

_CLOSED = {"error": "wrong_state", "message": "the command's standard input is closed"}
_END_OF_FILE = b"\x04"


class Feed:
    def __init__(self, loop: Loop, fd: int | None, *, is_terminal: bool) -> None:
        self._loop, self._fd, self._is_terminal = loop, fd, is_terminal
        self._queue: deque[tuple[bytearray, bool, Done]] = deque()
        self._seen: deque[str] = deque(maxlen=256)
        self._in_a_line = False

    def write(self, done: Done, data: bytes, key: str | None, then_close: bool) -> None:
        """`done` gets the outcome once it is written. A repeated `key` is a client's retry."""
        if key and key in self._seen:
            data, then_close = b"", False
        elif key and self._fd is not None:
            self._seen.append(key)
        self._in_a_line = (
            not data.endswith((b"\n", b"\r", _END_OF_FILE)) if data else self._in_a_line
        )
        if then_close and self._is_terminal and self._fd is not None:
            # In the middle of a line, the first only hands that line over.
            data, then_close = data + _END_OF_FILE * (1 + self._in_a_line), False
            self._in_a_line = False
        self._queue.append((bytearray(data), then_close, done))
        self._flush()

    def close(self) -> None:
        self._release()
        self._flush()

    def _release(self) -> None:
        if self._fd is not None:
            self._loop.close(self._fd)
            self._fd = None

    def _flush(self) -> None:
        while self._queue:
            data, then_close, done = self._queue[0]
            try:
                while data and self._fd is not None:
                    del data[: os.write(self._fd, data)]
            except BlockingIOError:
                if self._fd is not None:
                    self._loop.watch(self._fd, WRITE, self._flush)
                return
            except OSError:
                self._release()
            self._queue.popleft()
            if then_close:
                self._release()
            done(_CLOSED if data else {})
        if self._fd is not None:
            self._loop.unwatch(self._fd)
