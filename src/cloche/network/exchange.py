"""One HTTP request of a guest's: judged, perhaps given to a handler, and sent with its secrets."""

from __future__ import annotations

import contextlib
import re
from collections.abc import AsyncIterator
from functools import partial

from cloche.network.http import handlers, notices
from cloche.network.http.messages import Body, Request, Response, Through
from cloche.network.http.replay import Replay
from cloche.network.http.upstream import Upstream
from cloche.network.policy.hosts import Url, host_in
from cloche.network.policy.judge import Judge, Refused, Verdict, upheld
from cloche.network.policy.rules import METHODS
from cloche.network.resolver import Unreachable
from cloche.network.scope import Scope, noting_failure
from cloche.network.secrets.broker import send_with_secrets
from cloche.network.secrets.credential import Credential
from cloche.network.secrets.injection import first_for

_OVERRIDES = (b"x-http-method-override", b"x-http-method", b"x-method-override")


class _Counted(Through):
    size = 0

    async def read(self) -> bytes:
        self.size += len(data := await super().read())
        return data

    def close(self) -> None:
        """The guest's own body is for its connection to close."""


def methods_of(request: Request) -> set[str]:
    asked = (value for name in _OVERRIDES for value in request.headers.all(name))
    words = {word.strip() for each in asked for word in each.decode("latin-1").upper().split(",")}
    return {request.method[:32], *(word if word in METHODS else "OTHER" for word in words)}


def secrets_for(scope: Scope, url: Url, methods: set[str]) -> list[Credential]:
    path = url.path.partition("?")[0]
    fitting = [each for each in scope.grant.secrets if each.is_for(url.target, methods, path)]
    return fitting if url.scheme == "https" else []


def judged(scope: Scope, url: Url, methods: set[str], *, handlers: bool = True) -> Verdict:
    return scope.judge.request(url.target, methods, url.path.partition("?")[0], handlers)


class Exchanges:
    """The requests on one of a guest's connections."""

    def __init__(self, scope: Scope, *, http2: bool) -> None:
        self.scope = scope
        self.outside = Upstream(scope.dialer, http2=scope.meter.turn if http2 else None)
        self.to_handlers = Upstream(scope.handlers_dialer)

    def close(self) -> None:
        self.outside.close()
        self.to_handlers.close()

    @contextlib.asynccontextmanager
    async def answer(self, origin: Url, request: Request) -> AsyncIterator[Response]:
        """`origin` is where the guest has connected to."""
        with _Exchange(self, origin, request.copy()) as exchange:
            yield await exchange.respond()


class _Exchange(contextlib.ExitStack):
    def __init__(self, shared: Exchanges, origin: Url, request: Request) -> None:
        super().__init__()
        self._shared, self._scope, self._origin = shared, shared.scope, origin
        self._sent, self._received = _Counted(request.body or Body()), _Counted(Body())
        self._request, request.body = request, request.body and self._sent
        self._entry = entry = self._scope.logbook.new(
            "http", origin.target.host, origin.target.port
        )
        entry.method, entry.path = request.method[:32], request.target.partition("?")[0][:256]
        self._allowed: list[tuple[Url, set[str]]] = []
        self._fitting: list[Credential] = []

    async def respond(self) -> Response:
        scope, entry = self._scope, self._entry
        try:
            with noting_failure(entry):
                url = _as_for_its_origin(scope.judge, self._origin, self._request)
                entry.judged(verdict := self._allow(url, self._request, handlers=True))
                self.enter_context(scope.logged(entry, self._counts, self._check))
                response = await self._fetch(url, self._request, verdict.handler)
        except (Refused, Unreachable) as error:
            response = notices.answer_to(error, scope.sandbox_id)
        entry.status = response.status
        if not self._allowed:
            scope.logbook.write(entry)
        self.callback(response.body.close)
        self._received.inner, response.body = response.body, self._received
        return response

    def _counts(self) -> tuple[int, int]:
        return self._sent.size, self._received.size

    def _allow(self, url: Url, request: Request, *, handlers: bool) -> Verdict:
        methods = methods_of(request)
        verdict = upheld(judged(self._scope, url, methods, handlers=handlers))
        self._allowed.append((url, methods))
        return verdict

    def _check(self) -> None:
        """A rotation leaves a request alone. Taking its secret away does not."""
        for url, methods in self._allowed:
            upheld(judged(self._scope, url, methods))
        now = {each.name for each in secrets_for(self._scope, *self._allowed[-1])}
        if gone := {each.name for each in self._fitting} - now:
            raise Refused.because(f"the sandbox no longer has the secret {min(gone)}")

    def _replay(self, request: Request) -> Replay:
        return self.enter_context(contextlib.closing(Replay(request.body, self._scope.budget)))

    async def _fetch(self, url: Url, request: Request, handler: Url | None) -> Response:
        scope, outside = self._scope, self._shared.outside
        if handler:
            replay, signer = self._replay(request), scope.commons.signer
            asking = handlers.for_handler(request, url, handler, signer, scope.grant.identity)
            with handlers.named_in_failures():
                answer = await self._shared.to_handlers.send(handler, replay.attach(asking))
            if not handlers.is_rewrite(answer):
                return answer
            request, url = await handlers.rewritten(request, url, answer, replay)
            self._allow(url, request, handlers=False)
        where = url.target, methods_of(request), url.path.partition("?")[0]
        if url.scheme == "https" and (injection := first_for(scope.grant.injections, *where)):
            injection.put_in(request)
        if covering := scope.secrets_for(url.target):
            self._fitting = secrets_for(scope, url, methods_of(request))
            response = await send_with_secrets(
                request,
                self._replay(request),
                partial(outside.send, url),
                fitting=self._fitting,
                covering=covering,
                dialer=scope.commons.dialer,
                used=self._entry.secrets,
            )
        else:
            response = await outside.send(url, request)
        self._entry.address = outside.last_address
        return response


def _as_for_its_origin(judge: Judge, origin: Url, request: Request) -> Url:
    """Makes the request's target a path. Raises Refused if it names another host."""
    headers = request.headers
    try:
        if not request.target.startswith("/") and request.target != "*":
            named = Url.parse(request.target, ("http", "https"))
            judge.name(origin.target, named.target.host, "its request line")
            request.target = named.path
        claimed = host_in((headers.get(b"host") or origin.authority.encode()).decode("ascii"))
    except ValueError:
        raise Refused.because("the request does not name its host and path") from None
    judge.name(origin.target, claimed, "its Host header")
    if request.method.upper() == "CONNECT" or "#" in request.target:
        raise Refused.because("the request is a CONNECT, or has a fragment")
    if claimed != origin.target.host and origin.scheme == "https":
        raise Refused.because(f"its Host header does not name {origin.target}")
    if not headers.get(b"host"):
        headers.set(b"Host", origin.authority.encode())
    # After these, requests would go on where nothing judges them.
    if re.search(rb"(?i)h2|http|tls", headers.get(b"upgrade") or b""):
        headers.remove(b"upgrade", b"http2-settings", b"connection")
    return Url(origin.scheme, origin.target, request.target)
