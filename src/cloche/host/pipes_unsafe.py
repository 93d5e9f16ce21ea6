"""A machine's channel as bytes: non-blocking pipes, widened by fcntl while data comes in bulk."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
from collections import deque
from collections.abc import Callable

_NARROW, _WIDE = 64 << 10, 1 << 20
_BULK = 48 << 10


class Pipes:
    def __init__(
        self, ends: tuple[int, int], on_data: Callable[[bytes], None], on_end: Callable[[], None]
    ) -> None:
        self._reader, self._writer = ends
        self._on_data, self._on_end = on_data, on_end
        self._loop = asyncio.get_running_loop()
        self._outgoing: deque[memoryview] = deque()
        self._wide: set[int] = set()
        self._closed = self._waiting = False
        self.unwritten = 0
        self._loop.add_reader(self._reader, self._read)

    def _read(self) -> None:
        try:
            data = os.read(self._reader, _WIDE if self._reader in self._wide else _NARROW)
        except BlockingIOError:
            return
        if len(data) >= _BULK:
            self._widen(self._reader)
        self._on_data(data) if data else self._on_end()

    def rest(self, seconds: float) -> None:
        """Stop reading for a while."""
        if not self._closed:
            self._loop.remove_reader(self._reader)
            self._loop.call_later(seconds, self._resume)

    def _resume(self) -> None:
        if not self._closed:
            self._loop.add_reader(self._reader, self._read)

    def write(self, data: bytes) -> None:
        if data and not self._closed:
            if len(data) >= _BULK:
                self._widen(self._writer)
            self._outgoing.append(memoryview(data))
            self.unwritten += len(data)
            if not self._waiting:
                self._flush()

    def _flush(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while self._outgoing:
                count = os.write(self._writer, self._outgoing[0])
                self.unwritten -= count
                if rest := self._outgoing.popleft()[count:]:
                    self._outgoing.appendleft(rest)
        if self._outgoing and not self._waiting:
            self._loop.add_writer(self._writer, self._flush)
        elif self._waiting and not self._outgoing:
            self._loop.remove_writer(self._writer)
        self._waiting = bool(self._outgoing)

    def _widen(self, fd: int) -> None:
        """Only for a moment: the kernel caps the total size of an ordinary user's pipes."""
        if fd not in self._wide:
            self._wide.add(fd)
            self._resize(fd, _WIDE)
            self._loop.call_later(2, self._narrow, fd)

    def _narrow(self, fd: int) -> None:
        self._wide.discard(fd)
        self._resize(fd, _NARROW)

    def _resize(self, fd: int, size: int) -> None:
        with contextlib.suppress(OSError):
            if not self._closed:
                fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, size)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._loop.remove_reader(self._reader)
            self._loop.remove_writer(self._writer)
            os.close(self._reader)
            os.close(self._writer)
            self._outgoing.clear()
