"""The last that a guest's kernel, its agent and its QEMU have said."""

from __future__ import annotations

import asyncio
import os
from pathlib import Path

_KEPT = 16 << 10
# A guest that floods its console is held to a pipe's worth in this time.
_REST = 0.05
# QEMU says this of what jail.py only pretends to do.
_ROUTINE = "Discarding RAM in private file mappings"


class Console:
    def __init__(self, fifo: Path) -> None:
        self._fd: int | None = os.open(fifo, os.O_RDWR | os.O_NONBLOCK)
        self._tail = b""
        self._loop = asyncio.get_running_loop()
        self._listen()

    def _listen(self) -> None:
        if self._fd is not None:
            self._loop.add_reader(self._fd, self._on_readable, self._fd)

    def _on_readable(self, fd: int) -> None:
        self._read()
        self._loop.remove_reader(fd)
        self._loop.call_later(_REST, self._listen)

    def _read(self) -> None:
        try:
            if self._fd is not None:
                self._tail = (self._tail + os.read(self._fd, 1 << 16))[-_KEPT:]
        except BlockingIOError:
            pass

    def tail(self) -> str:
        self._read()
        lines = self._tail.decode(errors="replace").replace("\r", "").split("\n")
        return "\n".join(line for line in lines if _ROUTINE not in line).strip()

    def close(self) -> None:
        if self._fd is not None:
            self._loop.remove_reader(self._fd)
            os.close(self._fd)
            self._fd = None
