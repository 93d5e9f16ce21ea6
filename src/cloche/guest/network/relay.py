"""Joins a socket to a stream, with half-closes and resets passed on."""

from __future__ import annotations

import _socket as socket
import select
import struct

from cloche.guest.link import Stream
from cloche.guest.loop import READ, WRITE, Loop
from cloche.wire import frames

_SMALL_READ = 16 << 10
_AT_ONCE = socket.MSG_DONTWAIT
_RESET = {"error": "reset"}


def reset(peer: socket.socket) -> None:
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.close()


def answer(loop: Loop, peer: socket.socket, stream: Stream) -> None:
    """Gives the host the connection that it asked for."""
    if peer.family != socket.AF_UNIX:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    stream.try_send(b"{}", frames.NOTE)
    Relay(loop, peer, stream)


class Relay:
    """Only the host closes the stream in good order. What it had sent is still delivered."""

    def __init__(self, loop: Loop, peer: socket.socket, stream: Stream) -> None:
        self._loop, self._peer, self._stream = loop, peer, stream
        self._rest = memoryview(b"")
        self._is_readable, self._read_all, self._wrote_all = True, False, False
        self._read_size = _SMALL_READ
        stream.on_change = self._pump
        self._pump()
        if peer.fileno() >= 0:
            loop.watch(peer.fileno(), READ | WRITE | select.EPOLLET, self._on_event)

    def _on_event(self) -> None:
        self._is_readable = True
        if self._read_all and self._peer.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._finish(in_order=False)
        else:
            self._pump()

    def _pump(self) -> None:
        stream = self._stream
        try:
            if stream.closed and stream.outcome != {}:
                return self._finish(in_order=False)
            self._carry_out()
            if self._carry_in() and stream.closed:
                self._finish(in_order=True)
        except OSError:
            self._finish(in_order=False)
        return None

    def _carry_out(self) -> None:
        while self._is_readable and not self._read_all and (room := self._stream.room()):
            try:
                data = self._peer.recv(min(room, self._read_size), _AT_ONCE)
            except BlockingIOError:
                self._is_readable = False
                return
            # A large read costs a fresh mapping, so it is kept for when data comes in bulk.
            self._read_size = room if len(data) >= _SMALL_READ else _SMALL_READ
            self._stream.try_send(data) if data else self._on_end()

    def _on_end(self) -> None:
        """Only a probe tells a program that has left from one that waits for its answer."""
        self._read_all = True
        self._stream.end()
        if self._peer.family != socket.AF_UNIX:
            self._peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 70)
            self._peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

    def _carry_in(self) -> bool:
        """Returns whether nothing is left to deliver."""
        while self._rest or self._stream.inbox:
            self._rest = self._rest or memoryview(self._stream.take())
            try:
                self._rest = self._rest[self._peer.send(self._rest, _AT_ONCE) :] or memoryview(b"")
            except BlockingIOError:
                return False
        if self._stream.ended and not (self._wrote_all or self._stream.closed):
            self._wrote_all = True
            self._peer.shutdown(socket.SHUT_WR)
        return True

    def _finish(self, *, in_order: bool) -> None:
        self._stream.on_change = None
        self._stream.close(_RESET)
        self._loop.unwatch(self._peer.fileno())
        self._peer.close() if in_order else reset(self._peer)
