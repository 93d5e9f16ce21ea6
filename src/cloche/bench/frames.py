"""Counts the frames that an RFB server sends to a viewer who asks as noVNC does."""

from __future__ import annotations

import struct
import time
from collections.abc import Callable

_TIGHT, _FENCE, _CONTINUOUS, _QUALITY_6, _COMPRESSION_2 = 7, -312, -313, -26, -254
_UPDATE, _FENCE_MESSAGE, _FILL, _JPEG, _PALETTE, _ASKS = 0, 248, 8, 9, 1, 1 << 31


class Viewer:
    """It decodes nothing, so the count is the server's and the channel's, and not a browser's."""

    def __init__(self, receive: Callable[[], bytes], send: Callable[[bytes], object]) -> None:
        self._receive, self._send, self._waiting = receive, send, bytearray()
        for size, answer in ((12, b"RFB 003.008\n"), (2, b"\x01"), (4, b"\x01")):
            self._take(size)
            send(answer)
        width, height, name_size = self._unpack(">HH16xI")
        self._take(name_size)
        encodings = (_TIGHT, _FENCE, _CONTINUOUS, _QUALITY_6, _COMPRESSION_2)
        send(struct.pack(">BxH5i", 2, len(encodings), *encodings))
        send(struct.pack(">BB4H", 150, 1, 0, 0, width, height))

    def _take(self, count: int) -> bytes:
        while len(self._waiting) < count:
            if not (data := self._receive()):
                raise ConnectionResetError("the screen's server has gone")
            self._waiting += data
        taken = bytes(self._waiting[:count])
        del self._waiting[:count]
        return taken

    def _unpack(self, form: str) -> tuple[int, ...]:
        return struct.unpack(form, self._take(struct.calcsize(form)))

    def frames_a_second(self, seconds: float) -> float:
        frames, began = 0, time.perf_counter()
        while (spent := time.perf_counter() - began) < seconds:
            if (kind := self._take(1)[0]) == _UPDATE:
                frames += 1
                for _ in range(*self._unpack(">xH")):
                    self._pass_over(*self._unpack(">4xHH4x"))
            elif kind == _FENCE_MESSAGE:
                flags, size = self._unpack(">3xIB")
                echo = struct.pack(">B3xIB", kind, flags & 3, size) + self._take(size)
                self._send(echo) if flags & _ASKS else None
        return frames / spent

    def _pass_over(self, width: int, height: int) -> None:
        """A rectangle in the encoding Tight."""
        method, size = self._take(1)[0] >> 4, 3 * width * height
        if method == _FILL:
            size = 3
        elif method < _FILL and method & 4 and self._take(1)[0] == _PALETTE:
            self._take(3 * (colours := self._take(1)[0] + 1))
            size = height * ((width + 7) // 8 if colours == 2 else width)
        if method == _JPEG or size >= 12:
            size = 0
            for shift in (0, 7, 14):
                byte = self._take(1)[0]
                size |= (byte if shift == 14 else byte & 127) << shift
                if byte < 128:
                    break
        self._take(size)
