"""Passes a WebSocket to another server."""

from __future__ import annotations

import contextlib

from starlette.websockets import WebSocket
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from cloche.api.fleet.passing import HEADER, Passing
from cloche.api.fleet.relay import accept_receipt, passed_on, target_of
from cloche.api.fleet.trips import Trip
from cloche.api.websockets import MAX_MESSAGE, Socket
from cloche.control.fleet.directory import Node
from cloche.control.fleet.keys import NAME
from cloche.control.fleet.peers import Peers
from cloche.network.pipes import beside, first_of

_OF_THE_HANDSHAKE = [
    b"host",
    b"date",
    *(b"sec-websocket-" + each for each in b"key version protocol extensions accept".split()),
]


async def carry_socket(trip: Trip, peers: Peers, node: Node, passing: Passing) -> None:
    pairs = [(HEADER, passing.dump()), *passed_on(trip.scope["headers"], *_OF_THE_HANDSHAKE)]
    try:
        far = await connect(
            f"wss://{NAME}{target_of(trip)}",
            sock=await peers.open_socket(node, to_the_api=True),
            ssl=peers.as_client,
            additional_headers=[(name.decode(), value.decode("latin-1")) for name, value in pairs],
            subprotocols=trip.scope.get("subprotocols") or None,
            compression=None,
            user_agent_header=None,
            open_timeout=None,
            ping_timeout=None,
            max_size=2 * MAX_MESSAGE,
            max_queue=2,
        )
    except InvalidStatus as refusal:
        said = refusal.response
        accept_receipt(trip, said.headers.get(HEADER.decode()), lambda error: False)
        headers = passed_on(
            ((k.encode(), v.encode()) for k, v in said.headers.raw_items()),
            b"date",
            b"content-length",
        )
        await trip.send(
            {
                "type": "websocket.http.response.start",
                "status": said.status_code,
                "headers": headers,
            }
        )
        return await trip.send({"type": "websocket.http.response.body", "body": bytes(said.body)})
    except (OSError, WebSocketException) as error:
        raise peers.unreached(node, error) from None
    with peers.cut_if_lost(node, far.transport.abort), contextlib.suppress(OSError):
        try:
            trip.visit.is_relayed = True
            trip.go_back()
            await (accepted := WebSocket(trip.scope, trip.receive, trip.send)).accept(
                far.subprotocol
            )
            await _join(Socket(accepted), far)
        finally:
            far.transport.abort()
    return None


async def _join(near: Socket, far: ClientConnection) -> None:
    async def outward() -> None:
        with contextlib.suppress(OSError, ConnectionClosed):
            while True:
                await far.send(await near.receive())

    async def inward() -> None:
        with contextlib.suppress(OSError, ConnectionClosed):
            while True:
                await near.send(await far.recv())

    async with (
        beside(outward()) as sending,
        beside(inward()) as receiving,
        beside(near.abandoned()) as left,
    ):
        await first_of(sending, receiving, left)
        if far.close_code is None:
            return await far.close()
        await first_of(receiving, left)
    # A connection that broke has no code to pass on, and the client's breaks as well.
    if far.close_code not in (1005, 1006):
        await near.close(far.close_code)
    return None
