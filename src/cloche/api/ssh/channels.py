"""An SSH channel as a pipe."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

import asyncssh

from cloche.api.ssh.transport import PipeTransport

_READ_AHEAD = WINDOW = 256 << 10


class ChannelPipe(
    asyncssh.SSHTCPSession[bytes], asyncssh.SSHUNIXSession[bytes], asyncssh.SSHServerSession[bytes]
):
    """asyncssh calls the methods that are not a pipe's."""

    def __init__(self, transport: PipeTransport) -> None:
        self._transport, self._unread = transport, bytearray()
        self._has_ended = self.is_lost = False
        self._readable, self._writable = asyncio.Event(), asyncio.Event()
        self.channel: Any = None
        self.on_lost: Callable[[], object] = lambda: None

    def connection_made(self, chan: Any) -> None:
        self.channel = chan
        self._writable.set()

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self._unread += data
        self._readable.set()
        if len(self._unread) >= _READ_AHEAD:
            self.channel.pause_reading()

    def eof_received(self) -> bool:
        self._has_ended = True
        self._readable.set()
        return True

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_lost = True
        self._readable.set()
        self._writable.set()
        self.on_lost()

    async def read(self) -> bytes:
        while not (self._unread or self._has_ended):
            if self.is_lost:
                raise ConnectionResetError("the SSH channel was closed")
            self._readable.clear()
            await self._readable.wait()
        data, self._unread = bytes(self._unread), bytearray()
        if len(data) >= _READ_AHEAD and not self.is_lost:
            self.channel.resume_reading()
        return data

    async def write(self, data: bytes, datatype: int | None = None) -> None:
        await self._writable.wait()
        await self._transport.room_to_write()
        self.channel.write(data, datatype)

    async def end(self) -> None:
        await self._writable.wait()
        self.channel.write_eof()

    def close(self, *, in_order: bool) -> None:
        """SSH has no reset, so what was written is delivered either way."""
        if self.channel:
            self.channel.close()
