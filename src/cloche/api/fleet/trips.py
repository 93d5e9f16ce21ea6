"""A request on its way, which can be tried on one server after another."""

from __future__ import annotations

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from cloche.api.visits import Visit


class Trip:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self._receive, self.send = scope, receive, send
        self.visit: Visit = scope["visit"]
        self._kept: list[Message] = []
        self._place, self._has_streamed = 0, False

    @property
    def can_go_back(self) -> bool:
        return self.visit.status is None and not self._has_streamed

    @property
    def is_repeatable(self) -> bool:
        """Even if it has had its effect."""
        has_a_key = "idempotency-key" in Headers(scope=self.scope)
        return has_a_key or self.scope.get("method") != "POST"

    def go_back(self) -> None:
        self._place = 0

    async def receive(self) -> Message:
        if self._place == len(self._kept):
            message = await self._receive()
            self._has_streamed |= self.visit.rule.is_upload
            if not (self.can_go_back and message["type"] in ("http.request", "websocket.connect")):
                return message
            self._kept.append(message)
        self._place += 1
        return self._kept[self._place - 1]

    async def piece(self) -> tuple[bytes, bool]:
        """Of the body, and whether more follow."""
        if (message := await self.receive())["type"] != "http.request":
            raise ClientDisconnect
        return message.get("body", b""), message.get("more_body", False)

    async def body(self) -> bytes:
        """Precondition: it is no upload, and so the gate bounds it."""
        self.go_back()
        pieces, more = [], True
        while more:
            piece, more = await self.piece()
            pieces.append(piece)
        return b"".join(pieces)
