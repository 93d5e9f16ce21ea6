"""One HTTP/1.1 connection to a server. It listens while it uploads."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable

import anyio
import h11

from cloche.network.http.http1 import Incoming, Wire, built
from cloche.network.http.messages import Headers, Request, Response
from cloche.network.pipes import Pipe

_KEPT_IDLE = 90


class _Download(Incoming):
    def __init__(self, wire: Wire, on_close: Callable[[], None]) -> None:
        super().__init__(wire)
        self._on_close: Callable[[], None] | None = on_close

    def close(self) -> None:
        if on_close := self._on_close:
            self._on_close = None
            on_close()


class Http1Client:
    def __init__(self, pipe: Pipe) -> None:
        self._wire = Wire(h11.CLIENT, pipe)
        self._task: asyncio.Task[object] | None = None
        self._upload_failure: Exception | None = None
        self.is_busy = self.is_closed = False

    def has_room(self) -> bool:
        return not (self.is_busy or self.is_closed)

    async def send(self, request: Request) -> Response:
        """The caller closes the response's body."""
        wire, headers, self.is_busy = self._wire, Headers(request.headers.pairs), True
        if is_chunked := bool(request.body and not headers.get(b"content-length")):
            headers.set(b"Transfer-Encoding", b"chunked")
        try:
            if self._task and self._task.cancel():
                await asyncio.wait([self._task])
            fields = {"method": request.method, "target": request.target}
            wire.queue(built(h11.Request, headers=headers.pairs, **fields))
            if request.body:
                self._task = asyncio.create_task(self._upload(request, is_chunked))
            else:
                await wire.send_body(None, False)
            head = await self._head()
        except BaseException as error:
            self.close()
            raise (isinstance(error, OSError) and self._upload_failure) or error from None
        body = _Download(wire, self._on_answered)
        response = Response(head.status_code, Headers(head.headers.raw_items()), body, head.reason)
        if head.status_code == 101:
            response.tunnel = wire.rest()
        elif response.headers.get(b"transfer-encoding"):
            response.headers.remove(b"content-length")
        return response

    async def _head(self) -> h11.Response | h11.InformationalResponse:
        while isinstance(head := await self._wire.next(), h11.InformationalResponse):
            if head.status_code == 101:
                return head
        if not isinstance(head, h11.Response):
            raise ConnectionError("it closed the connection")
        return head

    async def _upload(self, request: Request, is_chunked: bool) -> None:
        """A server that has stopped reading may have answered. A body that broke off is final."""
        try:
            await self._wire.send_body(request.body, is_chunked)
        except (BrokenPipeError, ConnectionResetError):
            pass
        except OSError as error:
            self._upload_failure = error
            self._wire.pipe.close(in_order=False)

    def _on_answered(self) -> None:
        state = self._wire.state
        is_whole = (state.our_state, state.their_state) == (h11.DONE, h11.DONE)
        # What came unasked would be taken for the answer to the next request.
        is_whole &= not state.trailing_data[0]
        if self.is_closed or not is_whole or (self._task and not self._task.done()):
            self.close()
            return
        state.start_next_cycle()
        self.is_busy, self._task = False, asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        """All that an idle server can have to say is that it is leaving."""
        with contextlib.suppress(OSError), anyio.move_on_after(_KEPT_IDLE):
            await self._wire.pipe.read()
        self.close()

    def close(self) -> None:
        self.is_closed = True
        if self._task:
            self._task.cancel()
        self._wire.pipe.close(in_order=True)
