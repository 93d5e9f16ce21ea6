"""Cuts a stream where its content says to, so that a change moves no cut but those near it.

Archives and saved memory shift by whole blocks of 512 bytes, so only the ends of blocks are
candidates. That lets a few bytes of every block be hashed at once, without a loop in Python.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

BLOCK, SMALLEST, LARGEST = 512, 16 << 10, 256 << 10
_BATCH = 2 << 20
_TABLES = {
    offset: hashlib.shake_128(b"chunk %d" % offset).digest(256)
    for offset in (0, 9, 66, 131, 152, 153, 260, 325, 390, 455)
}
# One block in 128 ends a chunk. A block of zeros hashes to 255, and never does.
_ZERO = 255


def _marks(data: bytes) -> bytes:
    """A byte for each whole block, which is 0 where a chunk may end."""
    count, mixed, of_zeros = len(data) // BLOCK, 0, _ZERO
    for offset, table in _TABLES.items():
        mixed ^= int.from_bytes(data[offset : count * BLOCK : BLOCK].translate(table), "big")
        of_zeros ^= table[0]
    return mixed.to_bytes(count, "big").translate(bytes((n ^ of_zeros) >> 1 for n in range(256)))


class Chunker:
    """The cuts are the same however the stream is divided among calls."""

    def __init__(self) -> None:
        self._waiting: list[bytes] = []
        self._size = 0

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._waiting.append(data)
        self._size += len(data)
        if self._size >= _BATCH:
            yield from self._cut()

    def finish(self) -> Iterator[bytes]:
        """More may be fed afterwards, and starts a new chunk."""
        yield from self._cut()
        if self._size:
            yield self._waiting[0]
        self._waiting, self._size = [], 0

    def _cut(self) -> Iterator[bytes]:
        data = b"".join(self._waiting)
        marks, start = _marks(data), 0
        while True:
            furthest = start + LARGEST // BLOCK
            end = marks.find(0, start + SMALLEST // BLOCK - 1, furthest) + 1 or furthest
            if end > len(marks):
                break
            yield data[start * BLOCK : end * BLOCK]
            start = end
        self._waiting = [data[start * BLOCK :]]
        self._size = len(self._waiting[0])
