"""Ports on this machine's loopback that lead into a local fleet, to whichever address answers."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import threading
import time
from collections import deque
from collections.abc import Iterable
from functools import partial

import uvloop

from cloche.network.doors import Door
from cloche.network.pipes import join_and_close
from cloche.network.socket_pipe import SocketPipe
from cloche.system.namespaces_unsafe import enter_network_of

Place = tuple[str, int]
_CONNECT, _SHUNNED, _PATIENCE = 0.5, 3, 10


class Balancer:
    """It runs in a thread that is in the fleet's network."""

    def __init__(self, pid: int, doors: Iterable[tuple[socket.socket, list[Place]]]) -> None:
        self._loop, self._stop = uvloop.new_event_loop(), asyncio.Event()
        self._failed: dict[Place, float] = {}
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._run(pid, doors)], daemon=True
        )
        self._thread.start()

    async def _run(self, pid: int, doors: Iterable[tuple[socket.socket, list[Place]]]) -> None:
        enter_network_of(pid)
        opened = [Door([bound], partial(self._serve, deque(to))) for bound, to in doors]
        await self._stop.wait()
        for each in opened:
            await each.close()

    async def _serve(self, addresses: deque[Place], client: SocketPipe, peer: str) -> None:
        give_up = time.monotonic() + _PATIENCE
        while (now := time.monotonic()) < give_up:
            addresses.rotate()
            for address in sorted(addresses, key=lambda each: self._failed.get(each, 0) > now):
                if far := await self._connect(address):
                    return await join_and_close(client, far)
            await asyncio.sleep(0.1)
        raise ConnectionRefusedError

    async def _connect(self, address: Place) -> SocketPipe | None:
        with contextlib.suppress(OSError, asyncio.TimeoutError), contextlib.ExitStack() as undo:
            (far := undo.enter_context(socket.socket())).setblocking(False)
            # A replica that is cut off sends no reset.
            far.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1)
            far.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 20_000)
            await asyncio.wait_for(self._loop.sock_connect(far, address), _CONNECT)
            pipe = SocketPipe(far)
            far.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 2)
            undo.pop_all()
            return pipe
        self._failed[address] = time.monotonic() + _SHUNNED
        return None

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        self._loop.close()
