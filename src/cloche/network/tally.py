"""A sandbox's bytes in and out. They are in a file at once, so a server's death loses none."""

from __future__ import annotations

import os
import struct
from pathlib import Path

_FILE, _COUNTS = "traffic.1", struct.Struct("!QQ")
"""The number is the format's."""


class Tally:
    def __init__(self, folder: Path) -> None:
        self._path = folder / _FILE
        self._fd: int | None = None
        try:
            self.totals: tuple[int, int] = _COUNTS.unpack(self._path.read_bytes())
        except (OSError, struct.error):
            self.totals = 0, 0

    def add(self, received: int, sent: int) -> None:
        self.totals = self.totals[0] + received, self.totals[1] + sent
        try:
            if self._fd is None:
                self._fd = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            os.pwrite(self._fd, _COUNTS.pack(*self.totals), 0)
        except OSError:
            self.close()

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None
