"""Sends requests to servers, over connections that are kept for the next."""

from __future__ import annotations

import asyncio
import contextlib
from dataclasses import dataclass

from cloche.network.dialer import Dialer, Route, explained
from cloche.network.http.http1_client import Http1Client
from cloche.network.http.http2 import Pause
from cloche.network.http.http2_client import Http2Client
from cloche.network.http.messages import Request, Response
from cloche.network.policy.hosts import Url
from cloche.network.resolver import Unreachable
from cloche.network.secrets import masking, replies

_MOST_IDLE = 8
_SAFE_TO_REPEAT = ("GET", "HEAD", "OPTIONS")


@dataclass(frozen=True)
class _Kept:
    scheme: str
    route: Route
    client: Http1Client | Http2Client


class Upstream:
    """HTTP/2 is offered to servers only for a guest that speaks it, and then with its pause."""

    def __init__(self, dialer: Dialer, *, http2: Pause | None = None) -> None:
        self._dialer, self._http2 = dialer, http2
        self._kept: list[_Kept] = []
        self._connecting = asyncio.Lock()
        self.last_address: str | None = None

    async def send(self, url: Url, request: Request) -> Response:
        """To the URL's server. Raises Refused or Unreachable. The caller closes the body."""
        if kept := self._find(url):
            try:
                return await self._send(kept, request)
            except Unreachable:
                # The server may have closed it just then.
                if request.body or request.method not in _SAFE_TO_REPEAT:
                    raise
        async with self._connecting if self._http2 else contextlib.nullcontext():
            kept = self._find(url) or await self._connect(url)
        return await self._send(kept, request)

    def _find(self, url: Url) -> _Kept | None:
        idle = [each for each in self._kept if not each.client.is_busy]
        for each in idle:
            if each.client.is_closed or each in idle[:-_MOST_IDLE]:
                each.client.close()
                self._kept.remove(each)
        fits = (k for k in self._kept if (k.scheme, k.route.target) == (url.scheme, url.target))
        return next((each for each in fits if each.client.has_room()), None)

    async def _connect(self, url: Url) -> _Kept:
        route, is_secure = await self._dialer.route(url.target), url.scheme == "https"
        pipe, self.last_address = await self._dialer.dial(route, tunnel=is_secure)
        client: Http1Client | Http2Client
        with contextlib.ExitStack() as undo:
            undo.callback(pipe.close, in_order=False)
            if is_secure:
                pause = self._http2
                tls = await self._dialer.secure(pipe, url.target.host, http2=bool(pause))
                client = Http2Client(tls, pause) if pause and tls.is_http2 else Http1Client(tls)
            else:
                client = Http1Client(pipe)
            undo.pop_all()
        self._kept.append(kept := _Kept(url.scheme, route, client))
        return kept

    async def _send(self, kept: _Kept, request: Request) -> Response:
        if proxy := kept.route.proxy if kept.scheme == "http" else None:
            request = request.copy()
            request.target = str(Url(kept.scheme, kept.route.target, request.target))
            request.headers.remove(b"proxy-authorization")
            request.headers.pairs += proxy.headers
        try:
            response = await kept.client.send(request)
        except OSError as error:
            raise Unreachable(f"{kept.route.target} gave no answer: {explained(error)}") from None
        if not (proxy and proxy.headers):
            return response
        # A proxy's own pages, and its answer to TRACE, quote the request with the host's password.
        forms = dict.fromkeys(masking.forms_of(proxy.headers[0][1].split()[1].decode()), b"hidden")
        return replies.masked(response, request.method, forms, may_decode=False)

    def close(self) -> None:
        for each in self._kept:
            each.client.close()
        self._kept.clear()
