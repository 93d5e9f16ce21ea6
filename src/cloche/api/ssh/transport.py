"""Runs asyncssh over a pipe. It has no limit on what it writes, so the limit is kept here."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

import asyncssh

from cloche.network.pipes import Pipe, beside, first_of

_WRITERS_WAIT, _READING_WAITS = 512 << 10, 8 << 20
_LAST_WORDS, _MAX_DEFERRED = 2, 10_000


class PipeTransport(asyncio.Transport):
    def __init__(self, pipe: Pipe, peer: str) -> None:
        super().__init__()
        self._pipe, self._peer = pipe, peer
        self._unwritten, self._is_closing = bytearray(), False
        self._changed, self._has_room = asyncio.Event(), asyncio.Event()
        self._closed = asyncio.Event()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        return (self._peer, 0) if name == "peername" else default

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._unwritten += data
        self._changed.set()

    def abort(self) -> None:
        """asyncssh ends every connection so, after writing why."""
        self._is_closing = True
        self._changed.set()
        self._closed.set()

    close = abort

    def is_closing(self) -> bool:
        return self._is_closing

    def _deferred(self) -> int:
        """The packets that asyncssh holds back until the peer has finished a key exchange."""
        return len(self._connection._deferred_packets)

    async def _while(self, is_full: Callable[[], object]) -> None:
        while is_full():
            self._has_room.clear()
            await self._has_room.wait()

    async def room_to_write(self) -> None:
        await self._while(lambda: len(self._unwritten) > _WRITERS_WAIT or self._deferred())

    async def run(
        self, protocol: asyncssh.SSHServerConnection | asyncssh.SSHClientConnection
    ) -> None:
        """Until either side ends."""
        self._connection = protocol
        protocol.connection_made(self)
        try:
            async with (
                beside(self._read(protocol)) as reading,
                beside(self._write()) as writing,
                beside(self._closed.wait()) as closed,
            ):
                await first_of(reading, writing, closed)
                if closed.done():
                    await asyncio.wait([writing], timeout=_LAST_WORDS)
        finally:
            protocol.connection_lost(None)

    async def _read(self, protocol: asyncio.Protocol) -> None:
        while (data := await self._pipe.read()) and self._deferred() < _MAX_DEFERRED:
            protocol.data_received(data)
            await asyncio.sleep(0)
            await self._while(lambda: len(self._unwritten) > _READING_WAITS)

    async def _write(self) -> None:
        while self._unwritten or not self._is_closing:
            if not self._unwritten:
                self._changed.clear()
                await self._changed.wait()
                continue
            data, self._unwritten = bytes(self._unwritten), bytearray()
            self._has_room.set()
            await self._pipe.write(data)
        await self._pipe.end()
