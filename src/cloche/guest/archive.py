"""What packing and unpacking share. Folders travel as tar streams, and so do a snapshot's files.

A layer is a pax archive of all that differs from the image. docs/snapshots.md has its format.
"""

from __future__ import annotations

import io

from cloche.guest.link import Stream
from cloche.wire import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


DELETED, REPLACED, XATTR = "CLOCHE.deleted", "CLOCHE.replaced", "SCHILY.xattr."


class Pipe(io.RawIOBase):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(self._stream.receive())
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count

    def write(self, data: Any) -> int:
        self._stream.send(piece := bytes(data[: frames.CHUNK]))
        return len(piece)
