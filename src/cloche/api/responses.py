"""JSON, problem documents, and streams that notice when their client leaves."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from cloche.errors import ClocheError, RateLimitError

T = TypeVar("T")
NDJSON = "application/x-ndjson"
HEARTBEAT = 15


class Problem(BaseModel):
    """RFC 9457."""

    title: str
    status: int
    detail: str
    code: str = Field(description="Stable: programs may rely on it.")
    hint: str = Field(description="What to do about it.")


def encode(content: object) -> bytes:
    # ASCII escapes carry the lone surrogates that stand for bytes in names that aren't UTF-8.
    return json.dumps(content, default=BaseModel.model_dump, separators=(",", ":")).encode()


def line(content: object) -> bytes:
    return encode(content) + b"\n"


async def lines(events: AsyncGenerator[dict[str, object]]) -> AsyncGenerator[bytes]:
    async with contextlib.aclosing(events):
        async for event in events:
            yield line(event)


async def batched_lines(
    batches: AsyncGenerator[Sequence[BaseModel]], at_once: bool = False
) -> AsyncGenerator[bytes]:
    """`at_once` sends the response's head before there is any event."""
    async with contextlib.aclosing(batches):
        if at_once:
            yield b""
        async for events in batches:
            yield b"".join(line(dict(event)) for event in events)


def answer(content: object, status: int = 200) -> Response:
    return Response(encode(content), status, media_type="application/json")


def whole(pieces: Sequence[bytes]) -> Response:
    """A stream of events that has already ended."""
    return Response(b"".join(pieces), 200, {"x-content-type-options": "nosniff"}, NDJSON)


def problem_of(error: ClocheError, status: int | None = None) -> dict[str, object]:
    title = error.code.replace("_", " ").capitalize()
    fields = {"title": title, "status": status or error.status, "detail": error.message}
    return fields | {"code": error.code, "hint": error.hint}


def problem(
    error: ClocheError, status: int | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    if error.status == 401:
        headers = {"WWW-Authenticate": "Bearer"}
    elif isinstance(error, RateLimitError):
        headers = {"Retry-After": f"{error.retry_after:.0f}"}
    body = encode(problem_of(error, status))
    return Response(body, status or error.status, headers, "application/problem+json")


async def _until_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def while_connected(receive: Receive, work: Coroutine[Any, Any, T]) -> T:
    """Give up the work if the client leaves. Precondition: the request's body has been read."""
    working = asyncio.create_task(work)
    async with _cancelled_after(working, asyncio.create_task(_until_disconnect(receive))) as tasks:
        await asyncio.wait(tasks, return_when="FIRST_COMPLETED")
    if working.cancelled():
        raise ClientDisconnect
    return working.result()


@contextlib.asynccontextmanager
async def _cancelled_after(*tasks: asyncio.Task[Any]) -> AsyncIterator[set[asyncio.Task[Any]]]:
    try:
        yield set(tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


class Streamed(Response):
    """An error before the first piece is an ordinary problem document.

    After it, an NDJSON stream ends with an `error` event. Any other stream is cut off short of its
    last chunk, so that no client takes it for whole.
    """

    def __init__(
        self, pieces: AsyncGenerator[bytes], media_type: str = NDJSON, heartbeat: bytes = b""
    ) -> None:
        self._pieces, self._is_events = pieces, media_type == NDJSON
        self._heartbeat = heartbeat
        self._started = False
        self.background = None
        self.raw_headers = [
            (b"content-type", media_type.encode()),
            (b"x-content-type-options", b"nosniff"),
            (b"x-accel-buffering", b"no"),
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        sending = asyncio.create_task(self._send_all(send))
        leaving = asyncio.create_task(_until_disconnect(receive))
        async with _cancelled_after(sending, leaving) as tasks:
            while True:
                await asyncio.wait(tasks, timeout=HEARTBEAT, return_when="FIRST_COMPLETED")
                if sending.done() or leaving.done():
                    break
                if self._is_events or (self._heartbeat and self._started):
                    await self._send(send, self._heartbeat or b"\n")
        if not sending.cancelled():
            sending.result()

    async def _send_all(self, send: Send) -> None:
        last = b""
        try:
            async with contextlib.aclosing(self._pieces):
                async for piece in self._pieces:
                    await self._send(send, piece)
        except ClocheError as error:
            if not (self._started and self._is_events):
                raise
            last = line({"type": "error", **problem_of(error)})
        await self._send(send, last, more=False)

    async def _send(self, send: Send, body: bytes, more: bool = True) -> None:
        if not self._started:
            self._started = True
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": body, "more_body": more})
