"""Uvicorn's HTTP, with the limits that it lacks on what comes before a caller's key is checked."""

from __future__ import annotations

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cloche.api.responses import encode, problem_of
from cloche.errors import InvalidArgumentError

_MAX_HEAD_BYTES = 64 << 10
_HEAD_DEADLINE = 30


class BoundedProtocol(HttpToolsProtocol):
    _head_bytes = 0
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._progressed()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > _MAX_HEAD_BYTES:
            self.transport.abort()
        elif self._head_bytes:
            self._await_head()

    def send_400_response(self, msg: str) -> None:
        body = encode(problem_of(InvalidArgumentError("the request is not valid HTTP"), 400))
        head = b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/problem+json\r\n"
        self.transport.write(
            head + b"content-length: %d\r\nconnection: close\r\n\r\n" % len(body) + body
        )
        self.transport.close()

    def on_headers_complete(self) -> None:
        self._progressed()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._progressed()
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._progressed()
        super().on_message_complete()

    def _await_head(self) -> None:
        if not self._deadline and (not self.cycle or self.cycle.response_complete):
            self._deadline = self.loop.call_later(_HEAD_DEADLINE, self.transport.abort)

    def _progressed(self) -> None:
        self._head_bytes = 0
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
