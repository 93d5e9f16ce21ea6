"""One HTTP/2 connection to a server."""

from __future__ import annotations

import asyncio
import contextlib

from cloche.network.http.http1 import Malformed
from cloche.network.http.http2 import Link, Pause, Stream
from cloche.network.http.messages import Body, Headers, Request, Response
from cloche.network.pipes import Pipe

_WINDOW = 512 << 10
_MOST_STREAMS = 100


class Http2Client:
    def __init__(self, pipe: Pipe, pause: Pause) -> None:
        self._pipe, self._link = pipe, Link(pipe, _WINDOW, pause, is_client=True)
        self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        with contextlib.suppress(OSError):
            await self._link.run()
        self._pipe.close(in_order=True)

    @property
    def is_busy(self) -> bool:
        return bool(self._link.streams)

    @property
    def is_closed(self) -> bool:
        return self._link.is_leaving

    def has_room(self) -> bool:
        most = min(self._link.state.remote_settings.max_concurrent_streams, _MOST_STREAMS)
        return not self.is_closed and len(self._link.streams) < most

    async def send(self, request: Request) -> Response:
        """The caller closes the response's body."""
        link, headers = self._link, Headers(request.headers.pairs)
        head = [(b":method", request.method.encode()), (b":scheme", b"https")]
        head += [(b":authority", headers.get(b"host") or b""), (b":path", request.target.encode())]
        headers.remove(b"host")
        with link.acting() as state:
            number = state.get_next_available_stream_id()
        stream = link.streams[number] = Stream(link, number)
        try:
            stream.send_head(head + headers.pairs, is_last=not request.body)
            if request.body:
                stream.on_close = asyncio.create_task(_upload(stream, request.body)).cancel
            await stream.until(lambda: stream.head)
            answer = Headers(stream.head or ())
            if not (status := answer.get(b":status") or b"").isdigit() or len(status) != 3:
                raise Malformed("a malformed status")
        except BaseException:
            stream.close()
            raise
        answer.remove(b":status")
        return Response(int(status), answer, stream)

    def close(self) -> None:
        self._task.cancel()
        self._pipe.close(in_order=True)


async def _upload(stream: Stream, body: Body) -> None:
    try:
        await stream.send_body(body)
    except OSError:
        # A server may answer in full and then refuse the rest.
        if not stream.is_over:
            stream.close()
