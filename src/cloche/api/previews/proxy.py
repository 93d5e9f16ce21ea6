"""Answers the requests of one connection: who may ask, and what the app says."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING

from cloche.api.e2b.hosts import Hosts
from cloche.api.previews import credentials, pages, rewriting
from cloche.api.previews.credentials import Credentials
from cloche.api.previews.live.stations import Stations
from cloche.api.previews.site import Site
from cloche.api.previews.upstream import Upstream
from cloche.control.access import Caller
from cloche.control.books.audit import NO_TEAM
from cloche.control.plane import ControlPlane
from cloche.control.previews import STATIONS, Place
from cloche.control.store import Row
from cloche.control.tokens import Token
from cloche.errors import ClocheError, LimitError
from cloche.network.http.messages import Request, Response

if TYPE_CHECKING:
    from cloche.api.fleet.visitors import Onward


class Proxy:
    """`admitted` is entered for as long as a request that has a right to be here is served."""

    def __init__(
        self,
        plane: ControlPlane,
        site: Site,
        peer: str,
        admitted: Callable[[Row | Place | None, Token | None], AbstractContextManager[None]],
        onward: Onward | None,
    ) -> None:
        self._onward = onward
        self._plane, self._site, self._peer, self._admitted = plane, site, peer, admitted
        self._settings = plane.host.config.previews
        self._upstream = Upstream(self._settings.stall_timeout)
        self._stations, self._e2b = Stations(plane, admitted), Hosts(plane, site, peer, admitted)

    def close(self) -> None:
        self._upstream.close()
        self._e2b.close()
        if self._onward:
            self._onward.close()

    @contextlib.asynccontextmanager
    async def answer(self, request: Request) -> AsyncIterator[Response]:
        with contextlib.ExitStack() as until_sent:
            try:
                response = await self._respond(request, until_sent)
            except pages.Notice as notice:
                response = notice.response(request)
                self._note(request, notice)
            except LimitError:
                response = pages.busy().response(request)
            except ClocheError as error:
                response = pages.unavailable(error.code).response(request)
            yield response

    def _note(self, request: Request, notice: pages.Notice) -> None:
        if notice.status in (401, 403):
            named = self._site.named_by((request.headers.get(b"host") or b"").decode("latin-1"))
            books, box = self._plane.oversight, named[0] if named else None
            team = owner.team_id if (owner := books.owners.get(box or "")) else NO_TEAM
            facts = {"address": self._peer, "target": box, "code": notice.code}
            books.audit.record(
                team, "visit_preview", "refused", notice.status, flood_of=self._peer, **facts
            )

    async def _respond(self, request: Request, until_sent: contextlib.ExitStack) -> Response:
        if request.method == "CONNECT" or not request.target.startswith("/"):
            raise pages.not_a_path()
        as_a_guest = partial(self._admitted, None, None)
        if found := self._onward and await self._onward.respond(request, until_sent, as_a_guest):
            return found
        given = credentials.take_credentials(request)
        host = (request.headers.get(b"host") or b"").decode("latin-1").lower()
        has_a_preview = (named := self._site.named_by(host)) and self._plane.previews.find(*named)
        if not has_a_preview and (
            found := await self._e2b.respond(request.copy(), host, until_sent)
        ):
            return found
        if not (named := self._named(host, given)) or named[1] in STATIONS:
            return await self._stations.respond(request, given.link + given.header, until_sent)
        if not (row := self._plane.previews.find(*named)):
            raise _private(given)
        origin = f"{self._site.scheme}://{host}"
        link = self._valid(row, given.link)
        token = link or self._valid(row, given.header) or self._cookie(row, request, given, origin)
        if not (token or row.public):
            raise _private(given)
        if request.headers.get(b"service-worker") and not (row.public or row.service_workers):
            raise pages.no_workers()
        if given.link and credentials.is_navigation(request) and self._site.named_by(host):
            # So that the token is in no address that the app's scripts can read.
            response = pages.redirect(origin + request.target)
        else:
            until_sent.enter_context(self._admitted(row, token))
            response = await self._ask_the_app(row, request.copy(), origin)
            until_sent.callback(response.body.close)
        if link and self._site.named_by(host):
            credentials.set_cookie(response.headers, request, self._site.scheme, link)
        return response

    def _named(self, host: str, given: Credentials) -> tuple[str, int] | None:
        """A page can't add the header to a navigation, so no app gets to run on another name."""
        if (named := self._site.named_by(host)) or not given.header:
            return named
        if not (token := Token.parse(given.header[0])):
            raise _private(given)
        return token.sandbox_id, token.port

    def _valid(self, row: Row, texts: list[str]) -> Token | None:
        tokens = filter(None, map(Token.parse, texts))
        return next((each for each in tokens if self._plane.previews.accepts(row, each)), None)

    def _cookie(self, row: Row, request: Request, given: Credentials, origin: str) -> Token | None:
        token = self._valid(row, given.cookies)
        if token and not credentials.may_use_cookie(request, origin):
            if row.public:
                return None
            raise pages.from_elsewhere()
        return token

    async def _ask_the_app(self, row: Row, request: Request, origin: str) -> Response:
        headers = request.headers
        rewriting.mark_forwarded(
            headers, self._site.scheme, self._peer, self._settings.behind_proxy
        )
        if row.as_localhost:
            rewriting.disguise(headers, origin, row.port)
        async with self._plane.use(Caller(row.team_id), row.sandbox_id) as (_, sandbox):
            response = await self._upstream.send(sandbox, row.port, request)
        rewriting.confine(response)
        if row.as_localhost:
            rewriting.undisguise(response.headers, origin, row.port)
        return response


def _private(given: Credentials) -> pages.Notice:
    return pages.private(had_a_path=any("/" in each for each in given.link))
