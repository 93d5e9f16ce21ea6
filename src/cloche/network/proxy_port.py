"""The gateway as an HTTP proxy, under the same rules, for addresses that have no route."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

from cloche.network.connection import Connection
from cloche.network.exchange import Exchanges
from cloche.network.http import notices
from cloche.network.http.http1_server import serve_http1
from cloche.network.http.messages import Headers, Request, Response, plain_response
from cloche.network.pipes import Pipe
from cloche.network.policy.hosts import Target, Url
from cloche.network.policy.judge import Refused
from cloche.network.resolver import Unreachable
from cloche.network.scope import Scope, noting_failure


async def serve_proxy(scope: Scope, guest: Pipe) -> None:
    asked: list[Target] = []

    @contextlib.asynccontextmanager
    async def answer(request: Request) -> AsyncIterator[Response]:
        is_tunnel = request.method == "CONNECT"
        try:
            url = Url.parse(
                "tcp://" * is_tunnel + request.target, ("tcp" if is_tunnel else "http",)
            )
        except ValueError:
            yield plain_response(
                400, "Bad Request", "This is a proxy. It takes CONNECT, or a URL.\n"
            )
            return
        if is_tunnel:
            asked[:] = [url.target]
            yield await _granted(scope, url.target)
            return
        request.headers.remove(b"proxy-connection", b"proxy-authorization")
        request.target = url.path
        async with exchanges.answer(url, request) as response:
            yield response

    with contextlib.closing(Exchanges(scope, http2=False)) as exchanges:
        rest = await serve_http1(guest, answer)
    if rest:
        await Connection(scope, rest, asked[0]).serve()


async def _granted(scope: Scope, target: Target) -> Response:
    entry = scope.logbook.about(target)
    entry.judged(verdict := scope.judge.connection(target))
    try:
        with noting_failure(entry):
            if not (verdict.allowed and scope.judge.has_handler(target.host)):
                await scope.dialer.route(target)
    except (Refused, Unreachable) as error:
        scope.logbook.write(entry)
        return notices.answer_to(error, scope.sandbox_id)
    return Response(200, Headers(), reason=b"Connected")
