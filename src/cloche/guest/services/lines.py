"""Lines from a descriptor, and the events that a service writes for the host."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any

from cloche.guest.loop import READ, Loop

Message = dict[str, Any]
MAX_LINE = 64 << 20
# Output should show at once. The rest can wait, so that quick work is told in one write.
_FOR_TEXT, _FOR_THE_REST = 0.01, 0.1


class Lines:
    """`on_line` gets None for one that is over the limit."""

    def __init__(
        self,
        loop: Loop,
        fd: int,
        on_line: Callable[[bytes | None], None],
        on_end: Callable[[], None] = lambda: None,
        ending: bytes = b"\n",
    ) -> None:
        self._loop, self._on_line, self._on_end, self._ending = loop, on_line, on_end, ending
        self._fd: int | None = fd
        self._begun: bytearray | None = bytearray()
        os.set_blocking(fd, False)
        loop.watch(fd, READ, self._read)

    def _read(self) -> bool:
        try:
            data = b"" if self._fd is None else os.read(self._fd, 1 << 18)
        except BlockingIOError:
            return False
        if not data:
            self.close()
            self._on_end()
            return False
        *whole, rest = data.split(self._ending)
        for piece in whole:
            begun, self._begun = self._begun, bytearray()
            self._on_line(None if begun is None else bytes(begun + piece))
        if self._begun is not None and len(self._begun) + len(rest) <= MAX_LINE:
            self._begun += rest
        else:
            self._begun = None
        return True

    def drain(self) -> None:
        """What a writer that has ended left behind."""
        for _ in range(64):
            if self._fd is None or not self._read():
                break
        self.close()

    def close(self) -> None:
        if self._fd is not None:
            self._loop.close(self._fd)
            self._fd = None


def parsed(line: bytes | None) -> Message:
    """Empty, unless it is a JSON object."""
    try:
        found = json.loads(line or b"")
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def take_requests(loop: Loop, on_request: Callable[[Message], None]) -> None:
    """A host that died may have left half a line, which is passed over."""

    def on_line(line: bytes | None) -> None:
        if request := parsed(line):
            on_request(request)

    Lines(loop, 0, on_line, lambda: os._exit(0))


class Events:
    """Each is a line: whom it concerns, a space, and JSON. They are gathered for a moment.

    With `state`, each write ends with a line whose subject is `=`.
    """

    def __init__(self, loop: Loop, state: Callable[[], Message] | None = None) -> None:
        self._loop, self._state = loop, state
        self._waiting: list[tuple[str, Message]] = []
        self._has_text = False

    def tell(self, subject: str, kind: str, /, **fields: object) -> None:
        if not self._waiting:
            self._loop.after(_FOR_THE_REST, self.flush)
        self._waiting.append((subject, {"type": kind, **fields}))

    def add_text(self, subject: str, kind: str, text: str, **fields: object) -> None:
        """It joins the last event, if that is alike and has yet to go."""
        if self._waiting and self._waiting[-1][0] == subject:
            last = self._waiting[-1][1]
            if last | {"text": ""} == {"type": kind, "text": "", **fields}:
                last["text"] += text
                if len(last["text"]) > 1 << 16:
                    self.flush()
                return
        self.tell(subject, kind, text=text, **fields)
        if not self._has_text:
            self._has_text = True
            self._loop.after(_FOR_TEXT, self.flush)

    def flush(self) -> None:
        self._loop.cancel(self.flush)
        waiting, self._waiting, self._has_text = self._waiting, [], False
        if self._state:
            waiting.append(("=", self._state()))
        text = "".join(f"{subject} {json.dumps(event)}\n" for subject, event in waiting)
        write_all(1, text.encode())


def write_all(fd: int, data: bytes) -> None:
    left = memoryview(data)
    while left:
        left = left[os.write(fd, left) :]
