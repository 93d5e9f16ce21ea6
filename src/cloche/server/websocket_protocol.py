"""Uvicorn's WebSockets, with the limits that they lack."""

from __future__ import annotations

import asyncio
import contextlib
from functools import cached_property
from typing import Any

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame

from cloche.api.websockets import GONE

_MAX_UNSENT, _NOT_TEXT = 4 << 20, 1007
_REFUSAL = b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"


class WebSocketProtocol(WebSocketsSansIOProtocol):
    @cached_property
    def _gone(self) -> asyncio.Event:
        return asyncio.Event()

    def data_received(self, data: bytes) -> None:
        """The first call has the whole head. Uvicorn would wait for ever on one it can't read."""
        if hasattr(self, "scope"):
            super().data_received(data)
            return
        self.conn.receive_data(data)
        with contextlib.suppress(UnicodeError):
            self.handle_events()
        if hasattr(self, "scope"):
            self.scope["extensions"][GONE] = {"event": self._gone}
        elif not self.transport.is_closing():
            self.transport.write(_REFUSAL)
            self.transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._gone.set()
        super().connection_lost(exc)

    def handle_ping(self) -> None:
        if self.transport.get_write_buffer_size() > _MAX_UNSENT:
            self.transport.abort()
        elif not self.transport.is_closing():
            super().handle_ping()

    def handle_cont(self, event: Frame) -> None:
        if event.data or event.fin:
            super().handle_cont(event)

    def send_receive_event_to_app(self) -> None:
        """Uvicorn would log a traceback for text that is not UTF-8."""
        try:
            if self.curr_msg_data_type == "text":
                b"".join(self.frames).decode()
        except UnicodeDecodeError:
            self.conn.fail(_NOT_TEXT)
            self.handle_parser_exception()
        else:
            super().send_receive_event_to_app()

    async def send(self, message: Any) -> None:
        """Uvicorn would log an error for each handshake that is refused with a body."""
        await super().send(message)
        self.handshake_complete |= self.close_sent
