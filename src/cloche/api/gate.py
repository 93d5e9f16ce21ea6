"""What every request passes: the key check, the size limit, and errors turned into problems."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import re

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cloche.api.responses import problem
from cloche.api.websockets import key_in
from cloche.control.access import Access, Caller
from cloche.errors import ClocheError, NotFoundError
from cloche.system.storage import full_disk_explained

MAX_BODY = 8 << 20
_OPEN_TO_ALL = ("/openapi.json", "/v1/network/keys")
_UPLOAD = re.compile(r"PUT /v1/sandboxes/[^/]+/files/(content|archive)|POST /v1/uploads")
log = logging.getLogger(__name__)


class Gate:
    """Puts in the scope the `caller`, its `key`, and a `cleanup` stack for after the last byte."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, received, method = False, 0, scope.get("method", "GET")

        async def noting_start(message: Message) -> None:
            nonlocal started
            if message["type"] == "websocket.close" and not started:
                raise NotFoundError(f"{scope['path'][:200]!r} is not a WebSocket's route")
            started = True
            await send(message)

        async def within_limit() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > MAX_BODY:
                raise HTTPException(413, f"the request's body is over {MAX_BODY >> 20} MiB")
            return message

        try:
            async with contextlib.AsyncExitStack() as scope["cleanup"]:
                if scope["path"] not in _OPEN_TO_ALL:
                    scope["caller"] = await self._identify(scope)
                is_upload = _UPLOAD.fullmatch(f"{method} {scope['path']}")
                source = receive if is_upload else within_limit
                with full_disk_explained():
                    await self._app(scope, source, noting_start)
        except ClientDisconnect:
            pass
        except Exception as error:
            if not isinstance(error, ClocheError):
                log.exception("%s %r failed", method, scope["path"])
                error = ClocheError("the server failed")
            if not started:
                with contextlib.suppress(OSError):
                    await problem(error)(scope, receive, send)

    async def _identify(self, scope: Scope) -> Caller:
        if not scope.get("on_own_socket"):
            scope["key"] = key_in(scope)
            return await self._access.identify(scope["key"])
        headers = Headers(scope=scope)
        if (key := scope.setdefault("key", headers.get("cloche-on-behalf-of"))) is not None:
            return await self._access.identify(key)
        # The operator need not restart the server in order to allow it.
        allowed = headers.get("cloche-allow-emulation") == "1"
        return dataclasses.replace(self._access.operator, may_emulate=allowed)
