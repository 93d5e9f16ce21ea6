"""One visitor's connection to the app. No other visitor's request ever shares it."""

from __future__ import annotations

import ssl
from collections.abc import Callable

import anyio

from cloche.api.previews import pages
from cloche.control import reach
from cloche.errors import NotListeningError
from cloche.host.sandbox import Sandbox
from cloche.network.http.http1_client import Http1Client
from cloche.network.http.messages import Body, Request, Response, Through
from cloche.network.pipes import Pipe
from cloche.network.tls import TlsPipe

_REPEATABLE = ("GET", "HEAD", "OPTIONS")


class _Progressing(Through):
    def __init__(self, inner: Body, on_progress: Callable[[], None]) -> None:
        super().__init__(inner)
        self._on_progress = on_progress

    async def read(self) -> bytes:
        data = await super().read()
        self._on_progress()
        return data


class Upstream:
    def __init__(self, stall_timeout: float) -> None:
        self._stall_timeout = stall_timeout
        self._client: Http1Client | None = None
        self._place: tuple[object, int] | None = None

    async def send(
        self, sandbox: Sandbox, port: int, request: Request, is_tls: bool = False
    ) -> Response:
        """The caller closes the response's body."""
        with anyio.move_on_after(self._stall_timeout) as patience:

            def on_progress() -> None:
                patience.deadline = anyio.current_time() + self._stall_timeout

            request.body = request.body and _Progressing(request.body, on_progress)
            try:
                return await self._send(sandbox, port, request, is_tls)
            except NotListeningError:
                raise pages.not_listening(port) from None
            except OSError as error:
                raise pages.bad_answer(error) from None
        raise pages.too_slow(self._stall_timeout)

    async def _send(self, sandbox: Sandbox, port: int, request: Request, is_tls: bool) -> Response:
        if self._client and self._client.has_room() and self._place == (sandbox.guest, port):
            try:
                return await self._client.send(request)
            except OSError:
                # The app may have closed an idle connection just as this was sent.
                if request.body or request.method not in _REPEATABLE:
                    raise
        self.close()
        self._place = sandbox.guest, port
        pipe = await reach.dial(sandbox, port)
        self._client = Http1Client(await _secured(pipe) if is_tls else pipe)
        return await self._client.send(request)

    def close(self) -> None:
        if self._client:
            self._client.close()


async def _secured(pipe: Pipe) -> Pipe:
    """The pipe leads nowhere but into the sandbox, so its certificate has nothing to prove."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        return await TlsPipe.start(pipe, context, "localhost")
    except BaseException:
        pipe.close(in_order=False)
        raise
