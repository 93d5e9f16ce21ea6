"""Listening sockets, each connection of which gets a task, and a lobby for those not yet let in."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import socket
from collections.abc import Awaitable, Callable

from cloche.network.socket_pipe import SocketPipe
from cloche.system.tasks import Tasks

Serve = Callable[[SocketPipe, str], Awaitable[None]]
"""Takes a connection and its peer's address. Unless it returns, the peer sees a reset."""
_BACKLOG, _AT_A_TURN, _REST = 4096, 16, 0.1
_IP_FREEBIND = 15


def bind(address: str, port: int, *, is_routed: bool = False) -> socket.socket:
    """An address that `is_routed` to this host need not be on any of its interfaces."""
    bound = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, is_routed)
        if bound.family == socket.AF_INET6:
            bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        bound.bind((address, port))
        bound.listen(_BACKLOG)
    except OSError:
        bound.close()
        raise
    bound.setblocking(False)
    return bound


class Door:
    def __init__(self, sockets: list[socket.socket], serve: Serve) -> None:
        self._sockets, self._serve, self._tasks = sockets, serve, Tasks()
        self._loop = asyncio.get_running_loop()
        self.port: int = sockets[0].getsockname()[1]
        for each in sockets:
            self._watch(each)

    def _watch(self, listening: socket.socket) -> None:
        if listening.fileno() >= 0:
            self._loop.add_reader(listening.fileno(), self._accept, listening)

    def _accept(self, listening: socket.socket) -> None:
        for _ in range(_AT_A_TURN):
            try:
                connected, peer = listening.accept()
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM):
                    self._loop.remove_reader(listening.fileno())
                    self._loop.call_later(_REST, self._watch, listening)
                return
            connected.setblocking(False)
            self._take(SocketPipe(connected), peer[0])

    def _take(self, pipe: SocketPipe, peer: str) -> None:
        async def serve() -> None:
            with contextlib.suppress(OSError):
                await self._serve(pipe, peer)
                pipe.close(in_order=True)

        self._tasks.spawn(serve()).add_done_callback(lambda _: pipe.close(in_order=False))

    async def close(self) -> None:
        while self._sockets:
            self._loop.remove_reader((listening := self._sockets.pop()).fileno())
            listening.close()
        await self._tasks.drain(0)


class Lobby:
    """When it is full, the one that has waited longest is cut: so a crowd can't lock it."""

    def __init__(self, room: int, patience: float) -> None:
        self._room, self._patience = room, patience
        self._waiting: dict[asyncio.Task[object], asyncio.TimerHandle] = {}

    def enter(self, task: asyncio.Task[object]) -> None:
        self.leave(task)
        if len(self._waiting) >= self._room:
            self.leave(oldest := next(iter(self._waiting)))
            oldest.cancel()
        self._waiting[task] = task.get_loop().call_later(self._patience, task.cancel)

    def leave(self, task: asyncio.Task[object]) -> None:
        if deadline := self._waiting.pop(task, None):
            deadline.cancel()
