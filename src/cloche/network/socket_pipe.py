"""A stream socket as a pipe. asyncio would drop what a server said just before a reset."""

from __future__ import annotations

import asyncio
import socket
import struct
from collections.abc import Callable

_READ, _ESTABLISHED = 256 << 10, 1
_RESET, _IN_ORDER = struct.pack("ii", 1, 0), struct.pack("ii", 0, 0)


class SocketPipe:
    def __init__(self, connected: socket.socket) -> None:
        self._socket, self._loop = connected, asyncio.get_running_loop()
        self._waiting: dict[Callable[[int], object], asyncio.Future[None]] = {}
        if connected.family == socket.AF_UNIX:
            return
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Or the kernel would take megabytes for each server that does not read.
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _READ)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 120)
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        # Until it is closed in order. A server that is killed must not look like an end.
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)

    def _open(self) -> socket.socket:
        if self._socket.fileno() < 0:
            raise ConnectionResetError("the connection was cut")
        return self._socket

    async def _wait(self, watch: Callable[..., object], unwatch: Callable[[int], object]) -> None:
        ready = self._waiting[unwatch] = self._loop.create_future()
        watch(self._socket.fileno(), _set, ready)
        try:
            await ready
        finally:
            if self._waiting.get(unwatch) is ready:
                del self._waiting[unwatch]
                unwatch(self._socket.fileno())

    async def read(self) -> bytes:
        while True:
            try:
                return self._open().recv(_READ)
            except BlockingIOError:
                await self._wait(self._loop.add_reader, self._loop.remove_reader)

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._open().send(rest) :]
            except BlockingIOError:
                await self._wait(self._loop.add_writer, self._loop.remove_writer)

    def has_hung_up(self) -> bool:
        """Whether the peer has closed its end, even if what it sent before is still unread."""
        return self._open().getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] != _ESTABLISHED

    async def end(self) -> None:
        self._open().shutdown(socket.SHUT_WR)

    def close(self, *, in_order: bool) -> None:
        while self._waiting:
            unwatch, ready = self._waiting.popitem()
            unwatch(self._socket.fileno())
            _set(ready)
        if in_order and self._socket.fileno() >= 0:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _IN_ORDER)
        self._socket.close()


def _set(ready: asyncio.Future[None]) -> None:
    if not ready.done():
        ready.set_result(None)
