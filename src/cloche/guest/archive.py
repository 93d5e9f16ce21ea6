"""What packing and unpacking share. Folders travel as tar streams, and so do layers."""

from __future__ import annotations

import io

from cloche.guest.link import Stream
from cloche.wire import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOUNTS = ("/proc", "/sys", "/dev", "/.cloche")
IDENTITY = ("/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/etc/machine-id")
SANDBOXS_OWN = tuple(f"{path}/" for path in (*_MOUNTS, *IDENTITY))
"""No step of a build changes these."""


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
