"""The Chrome DevTools Protocol, on Chromium's pipes: JSON objects, each ended by a NUL."""

from __future__ import annotations

import asyncio
import itertools
import json
import socket
from collections.abc import Callable

from .answers import Fields, Refused

OnEvent = Callable[[str | None, str, Fields], None]
"""Takes the session, the event's name and its parameters."""
_MAX_MESSAGE = 256 << 20


class CdpError(Exception):
    """Chromium refused a command, most often because its page had changed."""


class Cdp:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer, self._numbers = writer, itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Fields]] = {}
        self.on_event: OnEvent = lambda session, name, parameters: None
        self._reading = asyncio.create_task(self._read(reader))

    @classmethod
    async def over(cls, ours: socket.socket) -> Cdp:
        return cls(*await asyncio.open_unix_connection(sock=ours, limit=_MAX_MESSAGE))

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            while True:
                message = json.loads((await reader.readuntil(b"\0"))[:-1].decode(errors="replace"))
                if "id" not in message:
                    self.on_event(message.get("sessionId"), message["method"], message["params"])
                elif (reply := self._waiting.get(message["id"])) and not reply.done():
                    reply.set_result(message)
        except (OSError, asyncio.IncompleteReadError):
            pass
        finally:
            # Chromium takes this as the order to exit, and is then started again.
            self._writer.close()

    def post(self, session: str | None, method: str, /, **parameters: object) -> int:
        """For a command whose answer does not matter."""
        message = {"id": (number := next(self._numbers)), "method": method, "params": parameters}
        if not self._writer.is_closing():
            addressed = message | ({"sessionId": session} if session else {})
            self._writer.write(json.dumps(addressed).encode() + b"\0")
        return number

    async def call(self, session: str | None, method: str, /, **parameters: object) -> Fields:
        number = self.post(session, method, **parameters)
        reply = self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            await asyncio.wait([reply, self._reading], return_when="FIRST_COMPLETED")
        finally:
            del self._waiting[number]
        if not reply.done():
            raise Refused("desktop_failed", "Chromium has stopped answering")
        if error := reply.result().get("error"):
            raise CdpError(error["message"])
        return dict(reply.result()["result"])
