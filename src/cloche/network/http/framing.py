"""Finds where frames end, in protocols whose frames begin with their length."""

from __future__ import annotations

from collections.abc import Callable, Iterator

_LONGEST_HEADER = 14
SizeOf = Callable[[bytes], "int | None"]
"""A whole frame's size from its first bytes, or None if they are too few."""


def http2(head: bytes) -> int | None:
    return 9 + int.from_bytes(head[:3], "big") if len(head) >= 3 else None


def grpc(head: bytes) -> int | None:
    return 5 + int.from_bytes(head[1:5], "big") if len(head) >= 5 else None


def websocket(head: bytes) -> int | None:
    """From a server, which does not mask."""
    if len(head) < 2 or len(head) < (end := {126: 4, 127: 10}.get(head[1] & 127, 2)):
        return None
    return end + (int.from_bytes(head[2:end], "big") if end > 2 else head[1] & 127)


class Frames:
    def __init__(self, size_of: SizeOf, preface: int = 0) -> None:
        self._size_of, self._left, self._head = size_of, preface, b""

    def is_between(self) -> bool:
        return not (self._left or self._head)

    def pieces(self, data: bytes) -> Iterator[bytes]:
        """The same bytes, cut where frames end."""
        start = 0
        while start < len(data):
            if not self._left:
                head = self._head + data[start : start + _LONGEST_HEADER]
                if (size := self._size_of(head)) is None:
                    self._head = head
                    yield data[start:]
                    return
                self._left, self._head = size - len(self._head), b""
            piece = data[start : start + self._left]
            start, self._left = start + len(piece), self._left - len(piece)
            yield piece
