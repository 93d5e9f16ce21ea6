"""Passes a request to another server, and its answer back."""

from __future__ import annotations

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable, Iterable

from starlette.datastructures import Headers as ScopeHeaders
from starlette.requests import ClientDisconnect
from starlette.types import Message

from cloche.api.fleet.passing import HEADER, Passing
from cloche.api.fleet.trips import Trip
from cloche.api.responses import while_connected
from cloche.control.fleet.directory import Node
from cloche.control.fleet.peers import Peers, UnreachedError
from cloche.errors import ClocheError, ServerUnavailableError, error_from_code
from cloche.network.http.http1_client import Http1Client
from cloche.network.http.messages import Body, Headers, Pairs, Request, Response

_OF_ONE_HOP = {
    b"connection",
    b"keep-alive",
    b"transfer-encoding",
    b"te",
    b"upgrade",
    b"expect",
    HEADER,
}
_MOST_IDLE = 64
WorthAnotherTry = Callable[[ClocheError], bool]


def passing_of(trip: Trip, change: int, is_placed: bool) -> Passing:
    scope, earlier = trip.scope, trip.scope.get("passing")
    return Passing(
        address=trip.visit.address,
        host=ScopeHeaders(scope=scope).get("host", ""),
        is_tls=scope["scheme"] in ("https", "wss"),
        on_own_socket=bool(scope.get("on_own_socket")),
        change=change,
        hops=earlier.hops + 1 if earlier else 1,
        is_placed=is_placed,
    )


def target_of(trip: Trip) -> str:
    query = trip.scope["query_string"]
    return bytes(trip.scope["raw_path"] + b"?" * bool(query) + query).decode("latin-1")


def passed_on(pairs: Iterable[tuple[bytes, bytes]], *but_for: bytes) -> Pairs:
    lowered = ((name.lower(), value) for name, value in pairs)
    return [pair for pair in lowered if pair[0] not in _OF_ONE_HOP and pair[0] not in but_for]


def accept_receipt(
    trip: Trip, receipt: bytes | str | None, is_worth: WorthAnotherTry
) -> str | None:
    """Returns who answered. Raises the answer's error, if the request is to go elsewhere."""
    said = json.loads(receipt or "{}")
    if said.get("error") and trip.can_go_back:
        error = (
            UnreachedError(*said["error"][1:]) if said["again"] else error_from_code(*said["error"])
        )
        if said["again"] or is_worth(error):
            raise error
    trip.visit.is_relayed = True
    return str(said["by"]) if said else None


class _Upload(Body):
    def __init__(self, trip: Trip, is_over: asyncio.Event) -> None:
        super().__init__()
        self._trip, self._is_over = trip, is_over

    def is_ready(self) -> bool:
        return self._is_over.is_set()

    async def read(self) -> bytes:
        while not self._is_over.is_set():
            try:
                piece, more = await self._trip.piece()
            except ClientDisconnect:
                raise ConnectionAbortedError("the client has left") from None
            if not more:
                self._is_over.set()
            if piece:
                return piece
        return b""


class Relay:
    def __init__(self, peers: Peers) -> None:
        self._peers, self._idle = peers, defaultdict[str, list[Http1Client]](list)

    def close(self) -> None:
        for client in (each for clients in self._idle.values() for each in clients):
            client.close()

    async def _client(self, node: Node) -> Http1Client:
        while idle := self._idle[node.id]:
            if (client := idle.pop()).has_room():
                return client
        return Http1Client(await self._peers.connect(node, to_the_api=True))

    def _give_back(self, node: Node, client: Http1Client) -> None:
        if client.has_room() and len(self._idle[node.id]) < _MOST_IDLE:
            self._idle[node.id].append(client)
        else:
            client.close()

    async def _request(self, trip: Trip, passing: Passing, is_read: asyncio.Event) -> Request:
        pairs = [
            (b"host", b"fleet"),
            (HEADER, passing.dump()),
            *passed_on(trip.scope["headers"], b"host"),
        ]
        request = Request(trip.scope["method"], target_of(trip), Headers(pairs))
        if trip.visit.rule.is_upload:
            request.body = _Upload(trip, is_read)
            return request
        body = await trip.body()
        is_read.set()
        return request.with_body(body) if body else request

    async def _send(self, node: Node, request: Request, trip: Trip) -> tuple[Http1Client, Response]:
        client = await self._client(node)
        try:
            return client, await client.send(request)
        except OSError as error:
            failure = self._peers.unreached(node, error)
            if trip.is_repeatable:
                raise failure from None
            raise ServerUnavailableError(
                failure.message, "It may or may not have been done."
            ) from None

    async def fetch(self, trip: Trip, node: Node, passing: Passing) -> bytes:
        """The body of an answer that is not for the client as it is."""
        client, response = await self._send(
            node, await self._request(trip, passing, asyncio.Event()), trip
        )
        try:
            body = await response.body.read_all(1 << 28)
        except OSError as error:
            raise self._peers.unreached(node, error) from None
        finally:
            response.body.close()
        self._give_back(node, client)
        return body

    async def carry(
        self,
        trip: Trip,
        node: Node,
        passing: Passing,
        is_worth: WorthAnotherTry,
        on_answer: Callable[[str | None], None],
    ) -> None:
        """`on_answer` is told who answered, before any of that is sent."""
        request = await self._request(trip, passing, is_read := asyncio.Event())

        async def after_the_body() -> Message:
            await is_read.wait()
            return await trip.receive()

        await while_connected(
            after_the_body, self._exchange(trip, node, request, is_worth, on_answer)
        )

    async def _exchange(
        self,
        trip: Trip,
        node: Node,
        request: Request,
        is_worth: WorthAnotherTry,
        on_answer: Callable[[str | None], None],
    ) -> None:
        client, response = await self._send(node, request, trip)
        try:
            on_answer(accept_receipt(trip, response.headers.get(HEADER), is_worth))
            headers = passed_on(response.headers.pairs, b"date")
            await trip.send(
                {"type": "http.response.start", "status": response.status, "headers": headers}
            )
            while piece := await response.body.read():
                await trip.send({"type": "http.response.body", "body": piece, "more_body": True})
        except OSError as error:
            raise self._peers.unreached(node, error) from None
        finally:
            response.body.close()
        self._give_back(node, client)
        await trip.send({"type": "http.response.body"})
