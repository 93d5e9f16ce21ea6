"""E2B's host names, on the previews' port: PORT-ID.DOMAIN for any port, and api.DOMAIN."""

from __future__ import annotations

import contextlib
import json
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager

from cloche.api.e2b import API, INSIDE, extras
from cloche.api.e2b.credentials import admits_traffic
from cloche.api.e2b.refusals import NOT_RUNNING
from cloche.api.previews import pages, rewriting
from cloche.api.previews.site import Site
from cloche.api.previews.upstream import Upstream
from cloche.control.access import Caller
from cloche.control.plane import ControlPlane
from cloche.control.previews import Place
from cloche.errors import SandboxNotFoundError
from cloche.network.http.http1_client import Http1Client
from cloche.network.http.messages import Body, Headers, Request, Response
from cloche.network.socket_pipe import SocketPipe

SERVICES = (49983, 49999)
"""Where E2B has its own two servers in a sandbox. Here the API answers for them."""
_TOKEN = b"e2b-traffic-access-token"


def may_be_named(plane: ControlPlane, site: Site, name: str) -> bool:
    """For a certificate. A client must be able to learn that its sandbox has gone."""
    has_api, named = plane.host.config.previews.e2b_api, site.named_by(name)
    if not named:
        return has_api and name.lower() == f"api.{site.domain}"
    is_known = named[0] in plane.oversight.owners or named[0] in plane.previews.departed
    return is_known or (has_api and named[1] in SERVICES)


def _refusal(status: int, message: str, **more: object) -> Response:
    data = json.dumps({"code": status, "message": message, **more}).encode()
    pairs = [(b"Content-Type", b"application/json"), (b"Content-Length", b"%d" % len(data))]
    return Response(status, Headers(pairs), Body(data))


class Hosts:
    """For one visitor's connection. A port that has a preview of Cloche's own never comes here."""

    def __init__(
        self,
        plane: ControlPlane,
        site: Site,
        peer: str,
        admitted: Callable[[Place | None, None], AbstractContextManager[None]],
    ) -> None:
        self._plane, self._site, self._peer, self._admitted = plane, site, peer, admitted
        self._settings = plane.host.config.previews
        self._upstream = Upstream(self._settings.stall_timeout)
        self._api: Http1Client | None = None

    def close(self) -> None:
        self._upstream.close()
        if self._api:
            self._api.close()

    async def respond(
        self, request: Request, host: str, until_sent: contextlib.ExitStack
    ) -> Response | None:
        """None if the name is not one of E2B's."""
        if not (named := self._site.named_by(host)):
            is_api = self._settings.e2b_api and host.partition(":")[0] == f"api.{self._site.domain}"
            return await self._ask_the_api(request, API, until_sent) if is_api else None
        if named[1] in SERVICES:
            request.headers.set(b"E2b-Sandbox-Id", named[0].encode())
            return await self._ask_the_api(request, INSIDE, until_sent)
        if named[0] in self._plane.previews.departed:
            return _refusal(502, NOT_RUNNING, sandboxId=named[0])
        if named[1] > 65535 or not (owner := self._plane.oversight.owners.get(named[0])):
            return None
        try:
            return await self._ask_the_app(
                request, Caller(owner.team_id), Place(*named), until_sent
            )
        except SandboxNotFoundError:
            return _refusal(502, NOT_RUNNING, sandboxId=named[0])

    async def _ask_the_api(
        self, request: Request, prefix: str, until_sent: contextlib.ExitStack
    ) -> Response:
        """By the server's own socket, where these two prefixes ask for a credential as anywhere."""
        until_sent.enter_context(self._admitted(None, None))
        request.target, address = prefix + request.target, self._peer.encode()
        if self._settings.behind_proxy:
            address = (request.headers.get(b"x-forwarded-for") or address).split(b",")[-1].strip()
        request.headers.remove(b"upgrade")
        request.headers.set(b"Cloche-On-Behalf-Of", b"-")
        request.headers.set(b"X-Forwarded-For", address[:64])
        try:
            if not (self._api and self._api.has_room()):
                self.close()
                self._api = Http1Client(self._own_socket())
            response = await self._api.send(request)
        except OSError as error:
            raise pages.bad_answer(error) from None
        until_sent.callback(response.body.close)
        rewriting.confine(response)
        return response

    def _own_socket(self) -> SocketPipe:
        with contextlib.ExitStack() as undo:
            own = undo.enter_context(socket.socket(socket.AF_UNIX))
            own.setblocking(False)
            own.connect(self._plane.host.home.socket_address())
            undo.pop_all()
        return SocketPipe(own)

    async def _ask_the_app(
        self, request: Request, team: Caller, place: Place, until_sent: contextlib.ExitStack
    ) -> Response | None:
        row, headers = (
            await self._plane.sandboxes.find_made(team, place.sandbox_id),
            request.headers,
        )
        more, token = await extras.of(self._plane, team, row), headers.get(_TOKEN)
        if not (more.template or token):
            return None
        given = (token or b"").decode("latin-1")
        if not (more.is_public or admits_traffic(self._plane, given, row.id)):
            words = "the header e2b-traffic-access-token is missing or wrong"
            return _refusal(403, words, sandboxId=row.id)
        until_sent.enter_context(self._admitted(place, None))
        await extras.admit_traffic(self._plane, row)
        headers.remove(_TOKEN)
        rewriting.mark_forwarded(
            headers, self._site.scheme, self._peer, self._settings.behind_proxy
        )
        if mask := (network := more.network or {}).get("maskRequestHost"):
            headers.set(b"Host", mask.replace("${PORT}", str(place.port)).encode())
        try:
            async with self._plane.use(team, row.id) as (_, sandbox):
                is_tls = place.port in network.get("httpsPorts", ())
                response = await self._upstream.send(sandbox, place.port, request, is_tls)
        except pages.Notice as notice:
            if notice.code != "not_listening" or b"text/html" in (headers.get(b"accept") or b""):
                raise
            words = "The sandbox is running but port is not open"
            return _refusal(502, words, sandboxId=row.id, port=place.port)
        until_sent.callback(response.body.close)
        rewriting.confine(response)
        return response
