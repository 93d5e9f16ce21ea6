"""Passes a visitor's requests to the host of their sandbox, which judges them."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from cloche.api.e2b.hosts import SERVICES
from cloche.api.fleet.destinations import Destinations
from cloche.api.fleet.router import PATIENCE
from cloche.api.previews import pages
from cloche.api.previews.site import HEADER, Site
from cloche.control.fleet.directory import Node
from cloche.control.fleet.member import Member
from cloche.control.fleet.peers import UnreachedError
from cloche.control.tokens import Token
from cloche.network.http.http1_client import Http1Client
from cloche.network.http.messages import Request, Response


class Onward:
    """For one visitor's connection, which has one of its own to the host."""

    def __init__(self, fleet: Member, destinations: Destinations, site: Site, peer: str) -> None:
        self._fleet, self._destinations = fleet, destinations
        self._site, self._peer = site, peer
        self._asked_about: str | None = None
        self._client: tuple[str, Http1Client] | None = None

    def close(self) -> None:
        if self._client:
            self._client[1].close()

    def _sandbox_in(self, request: Request) -> str | None:
        if named := self._site.named_by((request.headers.get(b"host") or b"").decode("latin-1")):
            return None if named[1] in SERVICES else named[0]
        given = (request.headers.get(HEADER.encode()) or b"").decode("latin-1")
        token = Token.find(given) or Token.find(request.target)
        return token.sandbox_id if token else None

    async def respond(
        self,
        request: Request,
        until_sent: contextlib.ExitStack,
        admitted: Callable[[], AbstractContextManager[None]],
    ) -> Response | None:
        """None if it is for this server."""
        if not (key := self._sandbox_in(request)):
            return None
        give_up, tries = time.monotonic() + PATIENCE, 0
        while node := await self._destinations.of_a_sandbox(
            key, may_remember=self._is_known(key, tries)
        ):
            if not tries:
                until_sent.enter_context(admitted())
            tries += 1
            try:
                response = await (await self._client_for(node)).send(request)
            except UnreachedError:
                if time.monotonic() > give_up:
                    raise
                await asyncio.sleep(0.2)
            except OSError as error:
                # A sandbox that moves as it wakes cuts the request that woke it.
                if request.body or request.method not in ("GET", "HEAD") or tries > 2:
                    raise pages.bad_answer(error) from None
            else:
                until_sent.callback(response.body.close)
                return response
        return None

    def _is_known(self, key: str, tries: int) -> bool:
        """The store is asked once for each connection."""
        was_asked, self._asked_about = self._asked_about == key, key
        return was_asked and not tries

    async def _client_for(self, node: Node) -> Http1Client:
        if not (self._client and self._client[0] == node.id and self._client[1].has_room()):
            self.close()
            line = await self._fleet.peers.begin(
                node, "previews", site=vars(self._site), peer=self._peer
            )
            self._client = node.id, Http1Client(line)
        return self._client[1]
