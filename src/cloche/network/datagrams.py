"""One flow of a guest's UDP or pings."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import time

from cloche.network.dialer import Route, family_of
from cloche.network.pings import Echoes, ping_socket
from cloche.network.pipes import Counted, Pipe, beside
from cloche.network.policy.hosts import Target
from cloche.network.resolver import Unreachable
from cloche.network.scope import Scope

_IDLE = 60


async def serve_datagrams(scope: Scope, guest: Counted, target: Target) -> None:
    """Each read and write of the guest's end is one datagram. Raises Refused or OSError."""
    entry, route = scope.logbook.about(target), Route(target)
    entry.judged(scope.judge.connection(target))
    with scope.logged(entry, guest.counts, lambda: scope.dialer.check(route)):
        route = await scope.dialer.route(target)
        far, entry.address = _connect(scope, route)
        with far:
            await _carry(guest, far, Echoes(far) if target.protocol == "icmp" else None)


def _connect(scope: Scope, route: Route) -> tuple[socket.socket, str]:
    sources = scope.commons.uplink.sources
    for address in route.addresses:
        family = family_of(address)
        with contextlib.suppress(OSError, StopIteration), contextlib.ExitStack() as undo:
            is_udp = route.target.protocol == "udp"
            far = socket.socket(family, socket.SOCK_DGRAM) if is_udp else ping_socket(family)
            undo.enter_context(far).setblocking(False)
            if sources:
                far.bind((next(str(s) for s in sources if s.version == address.version), 0))
            far.connect((str(address), route.target.port))
            undo.pop_all()
            return far, str(address)
    raise Unreachable(f"this host has no route to {route.target}")


async def _carry(guest: Pipe, far: socket.socket, echoes: Echoes | None) -> None:
    last_heard = time.monotonic()

    async def send() -> None:
        nonlocal last_heard
        while data := await guest.read():
            last_heard = time.monotonic()
            with contextlib.suppress(BlockingIOError):
                far.send(echoes.wrap(data) if echoes else data)

    async def receive() -> None:
        nonlocal last_heard
        while True:
            packet = await asyncio.get_running_loop().sock_recv(far, 65_000)
            if data := echoes.unwrap(packet) if echoes else packet:
                last_heard = time.monotonic()
                await guest.write(data)

    async with beside(send()) as sending, beside(receive()) as receiving:
        while (left := last_heard + _IDLE - time.monotonic()) > 0:
            tasks = [sending, receiving]
            for task in (await asyncio.wait(tasks, timeout=left, return_when="FIRST_COMPLETED"))[0]:
                task.result()
                return
