"""The client's side of ZeroMQ's protocol, version 3.0 with no security, without I/O."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

GREETING = (b"\xff" + bytes(8) + b"\x7f\x03\x00NULL").ljust(64, b"\0")
_MORE, _LONG, _COMMAND = 1, 2, 4


def _frame(flags: int, body: bytes) -> bytes:
    if len(body) < 256:
        return bytes((flags, len(body))) + body
    return bytes((flags | _LONG,)) + len(body).to_bytes(8, "big") + body


def ready(socket_type: bytes) -> bytes:
    body = b"\x05READY\x0bSocket-Type" + len(socket_type).to_bytes(4, "big") + socket_type
    return _frame(_COMMAND, body)


def message(parts: Sequence[bytes]) -> bytes:
    return b"".join(_frame(_MORE, part) for part in parts[:-1]) + _frame(0, parts[-1])


class Reader:
    """Gives each message's parts, and no parts for a command. A part over the limit is empty."""

    def __init__(self, max_part: int) -> None:
        self._max_part, self._buffer = max_part, bytearray()
        self._to_skip = len(GREETING)
        self._parts: list[bytes] = []

    def feed(self, data: bytes) -> Iterator[list[bytes]]:
        buffer = self._buffer
        buffer += data
        while True:
            skipped = min(self._to_skip, len(buffer))
            del buffer[:skipped]
            self._to_skip -= skipped
            if len(buffer) < 2 or len(buffer) < (head := 9 if buffer[0] & _LONG else 2):
                return
            flags, size = buffer[0], int.from_bytes(buffer[1:head], "big")
            if size <= self._max_part and len(buffer) < head + size:
                return
            self._to_skip = head + size
            if flags & _COMMAND:
                yield []
                continue
            self._parts.append(bytes(buffer[head : head + size]) if size <= self._max_part else b"")
            if not flags & _MORE:
                parts, self._parts = self._parts, []
                yield parts
