"""Takes the host's requests on a Unix socket: see docs/protocol.md."""

from __future__ import annotations

import asyncio
import ctypes
import json
import os
import shutil
import traceback
from collections.abc import Awaitable, Callable

from .answers import FOLDER, Fields, Refused
from .browser import Browser
from .desktop import Desktop
from .session import Session

_MAX_REQUEST, _BEAT, _PR_SET_NAME = 64 << 20, 5, 15
Handler = Callable[..., Awaitable[Fields | None]]


class Server:
    def __init__(self, session: Session) -> None:
        self._parts = {"session": session, "desktop": Desktop(session), "browser": Browser(session)}
        self._session = session

    async def _answer(self, request: Fields) -> Fields:
        part, _, name = request.pop("op").partition(".")
        handler: Handler | None = getattr(self._parts.get(part), name, None)
        try:
            if not handler:
                raise Refused("unsupported", f"this sandbox's agent is too old for {name!r}")
            if part == "session":
                return await handler(**request) or {}
            async with self._session.watched(with_browser=part == "browser"):
                return await handler(**request) or {}
        except Refused as refusal:
            return refusal.fields
        except Exception as error:
            traceback.print_exc()
            return Refused("desktop_failed", f"the desktop failed: {error!r}").fields

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The work is given up if the host leaves."""
        try:
            work = asyncio.create_task(self._answer(json.loads(await reader.readline())))
            leaving = asyncio.create_task(reader.read(1))
            leaving.add_done_callback(lambda it: (it.cancelled() or it.exception(), work.cancel()))
            while not (await asyncio.wait([work], timeout=_BEAT))[0]:
                writer.write(b"\n")
            fields = work.result()
            leaving.cancel()
            data = fields.pop("data", b"")
            head = json.dumps(fields, ensure_ascii=False).encode(errors="backslashreplace")
            writer.write(b"%08x%08x%s%s" % (len(head), len(data), head, data))
            await writer.drain()
        except (OSError, ValueError, asyncio.CancelledError):
            pass
        finally:
            writer.close()


async def _run() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    os.mkdir(FOLDER, 0o700)
    server = Server(session := Session(has_panel=os.environ.get("CLOCHE_DESKTOP") != "browser"))
    if predecessors_end := os.environ.pop("CLOCHE_SERVICE", None):
        session.note("screen", **json.loads(predecessors_end))
    listener = await asyncio.start_unix_server(
        server.serve, f"{FOLDER}/control", limit=_MAX_REQUEST
    )
    await listener.serve_forever()


def main() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_NAME, b"cloche-desktop")
    os.environ["DISPLAY"] = ":0"
    asyncio.run(_run())
