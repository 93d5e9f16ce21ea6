"""Connections between a fleet's servers, with a certificate checked at each end.

One port has the API. On the next, a line of JSON says what is wanted, and another answers.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import socket
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import anyio

from cloche.control.changes import Changes
from cloche.control.fleet.directory import Directory, Node
from cloche.control.fleet.keys import NAME, NodeKeys
from cloche.control.store import StoreUnavailableError
from cloche.errors import ClocheError, ServerUnavailableError, UnsupportedError, error_from_code
from cloche.network.doors import Door
from cloche.network.pipes import Prefixed
from cloche.network.socket_pipe import SocketPipe
from cloche.network.tls import TlsPipe

Json = dict[str, Any]
_CONNECT, _LONGEST_LINE = 3, 8 << 20


class UnreachedError(ServerUnavailableError):
    """The request has had no effect."""

    default_hint = "Try again. `cloche fleet status` shows the hosts."


class Line(Prefixed):
    """After its lines, it may go on as a plain pipe."""

    def __init__(self, inner: TlsPipe, connection: SocketPipe) -> None:
        super().__init__(inner)
        self._connection = connection

    def has_hung_up(self) -> bool:
        return self._connection.has_hung_up()

    async def say(self, **fields: object) -> None:
        await self.write(json.dumps(fields).encode() + b"\n")

    async def hear(self) -> Json:
        while b"\n" not in self.ahead:
            if len(self.ahead) > _LONGEST_LINE or not await self.read_ahead():
                raise ConnectionResetError("it closed the connection")
        text, _, self.ahead = self.ahead.partition(b"\n")
        if "error" in (heard := dict(json.loads(text))):
            raise error_from_code(*heard["error"])
        return heard


Handler = Callable[[Line, Json], Awaitable[None]]
"""It says its own answer. An error that it raises before that is the answer."""


class Peers:
    def __init__(self, keys: NodeKeys, directory: Directory, changes: Changes) -> None:
        self._directory, self._changes = directory, changes
        self.as_client, self.as_server = keys.context(as_server=False), keys.context(as_server=True)
        self.handlers: dict[str, Handler] = {}
        self._open: WeakKeyDictionary[SocketPipe, str] = WeakKeyDictionary()
        self._cuts: dict[Callable[[], None], str] = {}
        self._door: Door | None = None
        directory.on_refresh.append(self._cut_the_lost)

    def _cut_the_lost(self) -> None:
        """Or what waits for one that has been cut off would wait for as long as TCP does."""
        nodes = self._directory.nodes
        pipes: list[tuple[Callable[[], None], str]] = [
            (partial(pipe.close, in_order=False), key) for pipe, key in self._open.items()
        ]
        for cut, key in (*pipes, *self._cuts.items()):
            if key not in nodes or nodes[key].row.state != "ready":
                cut()

    @contextlib.contextmanager
    def cut_if_lost(self, node: Node, cut: Callable[[], None]) -> Iterator[None]:
        self._cuts[cut] = node.id
        try:
            yield
        finally:
            del self._cuts[cut]

    async def open_socket(self, node: Node, *, to_the_api: bool) -> socket.socket:
        place = (node.report.address, node.report.port + (not to_the_api))
        loop = asyncio.get_running_loop()
        try:
            with anyio.fail_after(_CONNECT), contextlib.ExitStack() as undo:
                family, *_, address = (await loop.getaddrinfo(*place, type=socket.SOCK_STREAM))[0]
                (plain := undo.enter_context(socket.socket(family))).setblocking(False)
                await loop.sock_connect(plain, address)
                undo.pop_all()
        except OSError as error:
            raise self.unreached(node, error) from None
        return plain

    async def connect(self, node: Node, *, to_the_api: bool) -> Line:
        pipe = SocketPipe(await self.open_socket(node, to_the_api=to_the_api))
        self._open[pipe] = node.id
        try:
            with anyio.fail_after(5 * _CONNECT):
                return Line(await TlsPipe.start(pipe, self.as_client, NAME), pipe)
        except BaseException as error:
            pipe.close(in_order=False)
            raise (self.unreached(node, error) if isinstance(error, OSError) else error) from None

    def are_connected(self) -> bool:
        return bool(self._open or self._cuts)

    def unreached(self, node: Node, error: Exception) -> UnreachedError:
        self._directory.shun(node)
        return UnreachedError(
            f"the host {node.name!r} can't be reached: {str(error) or 'no answer'}"
        )

    async def begin(self, node: Node, op: str, **fields: object) -> Line:
        """The caller closes it."""
        line = await self.connect(node, to_the_api=False)
        with closed_on_failure(line, node):
            await line.say(op=op, change=self._changes.last, **fields)
        return line

    async def dial(self, node: Node, op: str, **fields: object) -> tuple[Json, Line]:
        with closed_on_failure(line := await self.begin(node, op, **fields), node):
            return await line.hear(), line

    async def call(self, node: Node, op: str, **fields: object) -> Json:
        answer, line = await self.dial(node, op, **fields)
        line.close(in_order=True)
        return answer

    def listen(self, bound: socket.socket) -> None:
        self._door = Door([bound], self._serve)

    async def close(self) -> None:
        if self._door:
            await self._door.close()

    async def _serve(self, connection: SocketPipe, peer: str) -> None:
        with anyio.fail_after(10 * _CONNECT):
            line = Line(await TlsPipe.start(connection, self.as_server), connection)
            asked = await line.hear()
        try:
            if asked["change"] > self._changes.last:
                with contextlib.suppress(StoreUnavailableError):
                    await self._changes.catch_up()
            if not (handler := self.handlers.get(asked["op"])):
                raise UnsupportedError(f"this host does not know {asked['op']!r}", "Upgrade it.")
            await handler(line, asked)
        except ClocheError as error:
            await line.say(error=[error.code, error.message, error.hint])


@contextlib.contextmanager
def closed_on_failure(line: Line, node: Node) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        line.close(in_order=False)
        if isinstance(error, OSError):
            message = f"the connection to the host {node.name!r} broke: {error}"
            raise ServerUnavailableError(message, UnreachedError.default_hint) from None
        raise
