"""One command's output on disk, in segments, so that the oldest part can be dropped.

A segment is named NAME.OFFSET, and holds records: a stream byte, a 4-byte length, the data.
An offset counts the bytes of both streams together.
"""

from __future__ import annotations

import contextlib
import os
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

SEGMENT_BYTES = 4 << 20
_HEADER = struct.Struct("!BI")
_BATCH = 256 << 10


@dataclass
class _Segment:
    path: Path
    start: int
    end: int
    size: int


@dataclass
class Cursor:
    """A reader's place. It remembers the position in a segment, to spare a search each time."""

    offset: int
    segment_start: int = -1
    position: int = 0
    offset_at_position: int = 0


def _records(data: bytes) -> Iterator[tuple[int, bytes]]:
    position = 0
    while position + _HEADER.size <= len(data):
        stream, length = _HEADER.unpack_from(data, position)
        position += _HEADER.size + length
        if position <= len(data):
            yield stream, data[position - length : position]


class OutputLog:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._segments: list[_Segment] = []
        self._fd: int | None = None
        self._latest: deque[tuple[int, int, int]] = deque(maxlen=8)
        """Each record's segment, position and offset: readers mostly begin near the end."""
        self.end = self.size = 0

    def load(self, starts: Iterable[int], known_end: int | None) -> None:
        """Take up the segments that an earlier server wrote. A torn last record is left out."""
        ordered = sorted(starts)
        for index, start in enumerate(ordered):
            path = self._folder / f"{self._name}.{start}"
            end = ordered[index + 1] if index + 1 < len(ordered) else known_end
            if end is None:
                end = start + sum(len(data) for _, data in _records(path.read_bytes()))
            if end <= start:
                path.unlink()
                continue
            self._segments.append(_Segment(path, start, end, path.stat().st_size))
            self.size += self._segments[-1].size
        self.end = known_end or (self._segments[-1].end if self._segments else 0)

    def append(self, stream: int, data: bytes) -> None:
        """What a full disk can't take becomes a gap, which readers are told of."""
        record = _HEADER.pack(stream, len(data)) + data
        try:
            if self._fd is None or self._segments[-1].size >= SEGMENT_BYTES:
                self.seal()
                path = self._folder / f"{self._name}.{self.end}"
                self._fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
                self._segments.append(_Segment(path, self.end, self.end, 0))
            if os.write(self._fd, record) < len(record):
                raise OSError("a short write")
        except OSError:
            self.skip_to(self.end + len(data))
            if self._segments and not self._segments[-1].size:
                self._segments.pop().path.unlink(missing_ok=True)
            return
        self._latest.append((self._segments[-1].start, self._segments[-1].size, self.end))
        self.end = self._segments[-1].end = self.end + len(data)
        self._segments[-1].size += len(record)
        self.size += len(record)

    def skip_to(self, offset: int) -> None:
        self.seal()
        self.end = offset

    def seal(self) -> list[Path]:
        """Returns the segments, none of which will change any more."""
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None
        return [segment.path for segment in self._segments]

    def drop_oldest(self, needed_from: int) -> bool:
        if not self._segments or self._segments[0].end > needed_from:
            return False
        if len(self._segments) == 1:
            self.seal()
        dropped = self._segments.pop(0)
        self.size -= dropped.size
        dropped.path.unlink(missing_ok=True)
        return True

    def read(self, cursor: Cursor) -> list[tuple[int, bytes]]:
        """Move the cursor on, and return the (stream, data) passed. Nothing means a gap.

        Precondition: cursor.offset < end.
        """
        segment = next((each for each in self._segments if each.end > cursor.offset), None)
        if segment is None or segment.start > cursor.offset:
            cursor.offset = segment.start if segment else self.end
            return []
        if cursor.segment_start != segment.start:
            near = (it for it in self._latest if it[0] == segment.start and it[2] <= cursor.offset)
            place = max(near, default=(segment.start, 0, segment.start))
            cursor.segment_start, cursor.position, cursor.offset_at_position = place
        pieces: list[tuple[int, bytes]] = []
        with contextlib.suppress(FileNotFoundError), segment.path.open("rb", buffering=0) as file:
            while not pieces and (block := _block_at(file.fileno(), cursor.position)):
                for stream, data in block:
                    if fresh := data[cursor.offset - cursor.offset_at_position :]:
                        pieces.append((stream, fresh))
                        cursor.offset += len(fresh)
                    cursor.position += _HEADER.size + len(data)
                    cursor.offset_at_position += len(data)
        if not pieces:
            cursor.offset = segment.end
        return pieces


def _block_at(fd: int, position: int) -> list[tuple[int, bytes]]:
    data = os.pread(fd, _BATCH, position)
    if len(data) == _BATCH and (first := _HEADER.size + _HEADER.unpack_from(data)[1]) > _BATCH:
        data = os.pread(fd, first, position)
    return list(_records(data))
