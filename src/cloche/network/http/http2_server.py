"""Serves a guest's HTTP/2."""

from __future__ import annotations

import asyncio
import contextlib
import re

from h2.errors import ErrorCodes

from cloche.network.http.http1 import Malformed
from cloche.network.http.http2 import Link, Pause, Stream
from cloche.network.http.messages import Answerer, Headers, Request
from cloche.network.pipes import Pipe, beside
from cloche.system.tasks import Tasks

_WINDOW = 128 << 10
_TOKEN, _TARGET = re.compile(rb"[\w!#$%&'*+.^`|~-]+"), re.compile(rb"[!-~]+")


async def serve_http2(pipe: Pipe, answer: Answerer, pause: Pause) -> None:
    tasks = Tasks()
    try:
        link = Link(pipe, _WINDOW, pause, is_client=False)
        await link.run(lambda stream: tasks.spawn(_serve(stream, answer)))
    finally:
        await tasks.drain(0)


async def _serve(stream: Stream, answer: Answerer) -> None:
    """A reset from the guest ends the work on its request."""
    code = ErrorCodes.INTERNAL_ERROR
    try:
        async with beside(_respond(stream, answer)) as work:
            work.add_done_callback(lambda _: stream.changed.set())
            with contextlib.suppress(OSError):
                await stream.until(work.done)
                if not work.cancelled():
                    work.result()
                    code = ErrorCodes.NO_ERROR
    finally:
        stream.close(code)


async def _respond(stream: Stream, answer: Answerer) -> None:
    if stream.is_reset:
        raise asyncio.CancelledError
    async with answer(request := _request(stream)) as response:
        response.headers.remove(b"te")
        head = [(b":status", b"%d" % response.status), *response.headers.pairs]
        body = response.body
        # gRPC's errors are a head that ends the stream.
        is_empty = response.is_empty(request.method) or (
            body.is_ready() and bool(response.headers.get(b"grpc-status"))
        )
        stream.send_head(head, is_last=is_empty)
        await (body.read() if is_empty else stream.send_body(body))


def _request(stream: Stream) -> Request:
    fields = dict(pair for pair in stream.head or () if pair[0].startswith(b":"))
    headers = Headers(pair for pair in stream.head or () if not pair[0].startswith(b":"))
    if b":authority" in fields:
        headers.remove(b"host")
        headers.pairs.insert(0, (b"host", fields[b":authority"]))
    method, target = fields[b":method"], fields.get(b":path", b"")
    if not (_TOKEN.fullmatch(method) and _TARGET.fullmatch(target)):
        raise Malformed("a malformed request")
    has_body = stream.data or stream.trailers or not stream.is_over
    return Request(method.decode(), target.decode(), headers, stream if has_body else None)
