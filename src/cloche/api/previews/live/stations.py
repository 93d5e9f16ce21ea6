"""Answers for a screen or a browser. The token is in each address, so no cookie has any say."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from contextlib import AbstractContextManager

from cloche.api.previews import pages
from cloche.api.previews.live import files
from cloche.api.previews.live.framing import Framed, acceptance
from cloche.api.previews.live.watching import Watching
from cloche.control import reach
from cloche.control.access import Caller
from cloche.control.plane import ControlPlane
from cloche.control.previews import Station
from cloche.control.store import Row
from cloche.control.tokens import Token
from cloche.host.desktop.replies import DevTools
from cloche.host.desktop.service import VIEWERS, Desktop
from cloche.host.setup import VIEWER
from cloche.network.http.http1_client import Http1Client
from cloche.network.http.messages import Headers, Request, Response, plain_response

_STATIC = "/screen/static/"


class Stations:
    def __init__(
        self,
        plane: ControlPlane,
        admitted: Callable[[Row, Token | None], AbstractContextManager[None]],
    ) -> None:
        self._plane, self._admitted = plane, admitted

    async def respond(
        self, request: Request, texts: list[str], until_sent: contextlib.ExitStack
    ) -> Response:
        (path, _, query), novnc = request.target.partition("?"), self._plane.host.assets.viewer
        if path.startswith(_STATIC):
            await self._plane.depot.provide(VIEWER)
            return await files.served(path.removeprefix(_STATIC), novnc)
        if path not in ("/screen", "/screen/state", "/screen/rfb", "/cdp"):
            raise pages.no_preview()
        row, token = self._right(texts, to_devtools=path == "/cdp")
        if path == "/screen":
            return await files.served("view.html", novnc)
        until_sent.enter_context(self._admitted(row, token))
        if path == "/screen/state":
            return await self._state(row)
        accepted = acceptance(request)
        if query == "wake=no" and not self._plane.host.sandbox(row.sandbox_id).is_awake:
            raise pages.unavailable("wrong_state")
        if path == "/cdp":
            return await self._devtools(row, request, accepted, until_sent)
        return await self._screen(row, accepted, until_sent)

    def _right(self, texts: list[str], to_devtools: bool) -> tuple[Row, Token]:
        previews, stations = self._plane.previews, (Station.WATCH, Station.CONTROL)
        for token in filter(None, map(Token.parse, texts)):
            is_for_it = token.port in ((Station.DEVTOOLS,) if to_devtools else stations)
            row = previews.find(token.sandbox_id, token.port)
            if is_for_it and row and previews.accepts(row, token):
                return row, token
        raise pages.private(had_a_path=False)

    async def _state(self, row: Row) -> Response:
        """A page can't see why a WebSocket was refused."""
        async with self._plane.look(Caller(row.team_id), row.sandbox_id) as (_, sandbox):
            right = "control" if row.port == Station.CONTROL else "watch"
            text = f"{right} {sandbox.record.state}"
        return plain_response(200, "OK", text, (b"Cache-Control", b"no-store"))

    async def _screen(
        self, row: Row, accepted: Headers, until_sent: contextlib.ExitStack
    ) -> Response:
        async with self._plane.use(Caller(row.team_id), row.sandbox_id) as (_, sandbox):
            await Desktop(sandbox).call("session.up")
            guest = await reach.dial(sandbox, VIEWERS)
        tunnel = Framed(guest, bytes if row.port == Station.CONTROL else Watching().allowed_of)
        until_sent.callback(tunnel.close, in_order=False)
        return Response(101, accepted, reason=b"Switching Protocols", tunnel=tunnel)

    async def _devtools(
        self, row: Row, request: Request, accepted: Headers, until_sent: contextlib.ExitStack
    ) -> Response:
        """No header of the visitor's reaches the guest but the handshake's, and none comes back."""
        async with self._plane.use(Caller(row.team_id), row.sandbox_id) as (_, sandbox):
            place = await Desktop(sandbox).ask(DevTools, "session.devtools")
            client = Http1Client(await reach.dial(sandbox, place.port))
        until_sent.callback(client.close)
        names = (b"Upgrade", b"Connection", b"Sec-WebSocket-Key", b"Sec-WebSocket-Version")
        pairs = [(name, request.headers.get(name) or b"") for name in names]
        headers = Headers([(b"Host", b"localhost:%d" % place.port), *pairs])
        try:
            if not (tunnel := (await client.send(Request("GET", place.path, headers))).tunnel):
                raise ConnectionError("Chromium refused the connection")
        except OSError as error:
            raise pages.bad_answer(error) from None
        return Response(101, accepted, reason=b"Switching Protocols", tunnel=tunnel)
