"""One TCP connection of a guest's, from its verdict to its end."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from functools import partial

import anyio

from cloche.network.dialer import Route
from cloche.network.exchange import Exchanges
from cloche.network.http import notices
from cloche.network.http.http1_server import serve_http1
from cloche.network.http.http2_server import serve_http2
from cloche.network.http.messages import Request, Response
from cloche.network.pipes import Counted, Pipe, Prefixed, beside, first_of, join
from cloche.network.policy.hosts import Target, Url
from cloche.network.policy.judge import Care, Refused, upheld
from cloche.network.policy.openings import OTHER, Opening, Treatment, recognise, treatment
from cloche.network.resolver import Unreachable
from cloche.network.scope import Scope, noting_failure
from cloche.network.tls import TlsPipe

_MAX_HTTP2_CONNECTIONS = 32
# Seconds for which a connection that can't go on is kept, so that it can be told why.
_PATIENCE_ON_THE_WEB, _PATIENCE_ELSEWHERE = 15, 0.5
# Bytes that could still become a request, such as "GET ", wait this long for the rest.
_PAUSE_IN_AN_OPENING = 0.25


class Connection:
    def __init__(self, scope: Scope, guest: Pipe, target: Target, has_spoken: bool = False) -> None:
        self._has_spoken = has_spoken
        self._scope, self._target, self._counted = scope, target, Counted(guest)
        self._guest, self._entry = Prefixed(self._counted), scope.logbook.about(target)
        self._passed: Opening | None = None
        self._is_passing = self._has_begun = False

    async def serve(self) -> None:
        """Raises OSError if the guest is to see a reset."""
        scope = self._scope
        self._entry.judged(scope.judge.connection(self._target))
        with scope.logged(self._entry, self._counted.counts, self._check):
            try:
                with noting_failure(self._entry):
                    await self._serve()
            except (Refused, Unreachable) as error:
                if self._has_begun:
                    raise ConnectionError from None
                await self._tell(notices.answer_to(error, scope.sandbox_id))

    def _treatment(self, opening: Opening) -> Treatment:
        has_secret = self._scope.adds_to(self._target)
        return treatment(self._scope.judge, self._target, opening, has_secret)

    def _check(self) -> None:
        if self._entry.verdict == "allowed":
            upheld(self._scope.judge.connection(self._target))
        if self._is_passing and self._treatment(self._passed or OTHER) != Treatment.PASS:
            raise Refused.because("the gateway must now read its requests")

    async def _serve(self) -> None:
        scope, target = self._scope, self._target
        route = None if scope.judge.has_handler(target.host) else await scope.dialer.route(target)
        care = upheld(scope.judge.connection(target)).care
        if route and route.proxy and target.port == 80:
            # Proxies seldom tunnel to that port, and want each request instead.
            if (await self._opening()).kind == "http":
                return await self._read_http(self._guest, "http")
        elif route and care == Care.NONE and not scope.adds_to(target):
            return await self._pass(route, None)
        elif route and care < Care.WEB and target.port not in (80, 443):
            return await self._pass_unless_it_is_the_web(route)
        return await self._treat(await self._opening(), route)

    async def _treat(self, opening: Opening, route: Route | None) -> None:
        chosen = self._treatment(opening)
        if chosen == Treatment.PASS:
            await self._pass(route or await self._scope.dialer.route(self._target), opening)
        elif chosen == Treatment.READ_HTTP:
            await self._read_http(self._guest, "http")
        else:
            await self._open_tls()

    async def _opening(self) -> Opening:
        guest = self._guest
        while not (opening := recognise(guest.ahead)):
            has_more = False
            if guest.ahead[:1].isalpha():
                with anyio.move_on_after(_PAUSE_IN_AN_OPENING):
                    has_more = await guest.read_ahead()
            else:
                has_more = await guest.read_ahead()
            if not has_more:
                return OTHER
        return opening

    async def _dial(self, route: Route) -> Pipe:
        far, self._entry.address = await self._scope.dialer.dial(route)
        return far

    async def _pass_unless_it_is_the_web(self, route: Route) -> None:
        """In many protocols the server speaks first."""
        if self._has_spoken:
            await self._guest.read_ahead()
        elif self._scope.adds_to(self._target):
            # This is most likely TLS that will be opened, and then needs no such connection.
            with anyio.move_on_after(_PAUSE_IN_AN_OPENING):
                await self._guest.read_ahead()
        if known := recognise(self._guest.ahead):
            return await self._treat(known, route)
        far = Prefixed(await self._dial(route))
        with contextlib.ExitStack() as stack:
            stack.callback(far.close, in_order=False)
            async with beside(self._opening()) as ours, beside(far.read_ahead()) as theirs:
                await first_of(ours, theirs)
            opening = OTHER if ours.cancelled() else ours.result()
            if self._treatment(opening) == Treatment.PASS:
                return await self._join(far, opening)
            far.close(in_order=True)
        return await self._treat(opening, route)

    async def _pass(self, route: Route, opening: Opening | None) -> None:
        self._is_passing, self._passed = True, opening
        await self._join(await self._dial(route), opening)

    async def _join(self, far: Pipe, opening: Opening | None) -> None:
        def note_opening(data: bytes) -> None:
            """For a later policy to judge."""
            self._passed = self._passed or recognise(data) or OTHER

        self._has_begun = self._is_passing = True
        self._passed = opening
        try:
            self._check()
            await join(self._guest, far, note_opening)
            far.close(in_order=True)
        finally:
            far.close(in_order=False)

    async def _open_tls(self) -> None:
        scope, self._has_begun = self._scope, True
        # Each has windows to fill, so beyond a few they are left HTTP/1.1.
        http2 = scope.http2_connections < _MAX_HTTP2_CONNECTIONS
        scope.http2_connections += http2
        try:
            context = scope.commons.authority.context_for(self._target.host, http2=http2)
            pipe = await TlsPipe.start(self._guest, context)
            if http2 and not pipe.is_http2:
                scope.http2_connections, http2 = scope.http2_connections - 1, False
            await self._read_http(pipe, "https", http2=http2)
        finally:
            scope.http2_connections -= http2

    async def _read_http(self, pipe: Pipe, scheme: str, *, http2: bool = False) -> None:
        self._has_begun = True
        with contextlib.closing(Exchanges(self._scope, http2=http2)) as exchanges:
            answer = partial(exchanges.answer, Url(scheme, self._target, "/"))
            try:
                await (
                    serve_http2(pipe, answer, self._scope.meter.turn)
                    if http2
                    else serve_http1(pipe, answer)
                )
            finally:
                self._entry.address = exchanges.outside.last_address

    async def _tell(self, notice: Response) -> None:
        """If it is HTTP. Nothing of it goes further, so its TLS can be answered too."""
        notice.headers.set(b"Connection", b"close")
        self._is_passing = False

        @contextlib.asynccontextmanager
        async def answer(request: Request) -> AsyncIterator[Response]:
            yield notice

        on_the_web = self._target.port in (80, 443, 8080, 8443)
        patience = _PATIENCE_ON_THE_WEB if on_the_web else _PATIENCE_ELSEWHERE
        opening, pipe = OTHER, self._guest
        with anyio.move_on_after(patience):
            opening = await self._opening()
        if opening.kind == "tls":
            name = opening.name or self._target.host
            context = self._scope.commons.authority.context_for(name, http2=False)
            await serve_http1(await TlsPipe.start(pipe, context), answer)
        elif opening.kind == "http":
            await serve_http1(pipe, answer)
        else:
            raise ConnectionError(self._entry.error or "it was reset")
