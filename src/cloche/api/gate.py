"""What every request passes: the access check, the size limit, and errors turned into problems."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cloche.api import browsers
from cloche.api.dialects import Dialect, refusal
from cloche.api.rules import ANY_CREDENTIAL, ANYONE, Rules
from cloche.api.visits import Records, Visit
from cloche.api.websockets import key_in
from cloche.control.access import Caller
from cloche.control.oversight import Oversight
from cloche.errors import (
    AuthenticationError,
    ClocheError,
    InvalidArgumentError,
    NotFoundError,
    RateLimitError,
)
from cloche.system.storage import full_disk_explained

if TYPE_CHECKING:
    from cloche.api.fleet.router import Router

MAX_BODY, _UPLOADS_PATIENCE = 8 << 20, 60
_STARTS = ("http.response.start", "websocket.http.response.start", "websocket.accept")
_MAY_END_THEMSELVES = ("sign_out", "revoke_key")
log = logging.getLogger(__name__)


class Gate:
    """Puts in the scope the `caller`, its `key`, the `visit`, the `dialect` if the door is another
    vendor's, and a `cleanup` for after the end.
    """

    def __init__(
        self,
        app: ASGIApp,
        oversight: Oversight,
        rules: Rules,
        records: Records,
        site: browsers.Site,
        dialects: Sequence[Dialect] = (),
        router: Router | None = None,
    ) -> None:
        self._router = router
        self._dialects = {each.prefix: each for each in dialects}
        self._app, self._oversight, self._guard = app, oversight, oversight.guard
        self._rules, self._records, self._site = rules, records, site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if answer := browsers.preflight(scope, headers := Headers(scope=scope)):
            return await answer(scope, receive, send)
        address, received = self._records.address_of(scope, headers), 0
        visit = scope["visit"] = Visit(*self._rules.find(scope), address)
        scope["dialect"] = self._dialects.get("/" + scope["path"][1:].partition("/")[0])

        async def noting_start(message: Message) -> None:
            if visit.status is None:
                if message["type"] not in _STARTS:
                    raise NotFoundError(f"{scope['path'][:200]!r} is not a WebSocket's route")
                self._records.answered(visit, message.get("status", 101))
                ours = [] if visit.is_relayed else self._headers_for(visit)
                ours += self._router.headers_for(scope, visit) if self._router else []
                message["headers"] = [*message.get("headers", ()), *ours]
            await send(message)

        async def within_limit() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > MAX_BODY:
                raise HTTPException(413, f"the request's body is over {MAX_BODY >> 20} MiB")
            return message

        with self._records.following(visit, headers):
            try:
                source = receive if visit.rule.is_upload else within_limit
                await self._serve(visit, headers, scope, source, noting_start)
            except ClientDisconnect:
                pass
            except Exception as error:
                status = None
                # A fleet's router reads bodies before any route does.
                if isinstance(error, HTTPException):
                    status, error = error.status_code, InvalidArgumentError(error.detail)
                if not isinstance(error, ClocheError):
                    log.exception("%s failed", visit.rule.operation)
                    error = ClocheError("the server failed", f"Look for {visit.id} in server.log.")
                if visit.status is None:
                    with contextlib.suppress(OSError):
                        await refusal(scope, error, status)(scope, receive, noting_start)
        return None

    async def _serve(
        self, visit: Visit, headers: Headers, scope: Scope, receive: Receive, send: Send
    ) -> None:
        task = asyncio.current_task()

        def cut() -> None:
            if task and not visit.was_cut and visit.rule.operation not in _MAY_END_THEMSELVES:
                visit.was_cut = task.cancel()

        try:
            async with contextlib.AsyncExitStack() as scope["cleanup"]:
                with contextlib.ExitStack() as held, full_disk_explained():
                    if visit.rule.needs != ANYONE:
                        if self._router:
                            await self._router.catch_up(scope)
                        scope["caller"] = visit.caller = await self._identify(visit, scope, headers)
                        if visit.credential:
                            held.enter_context(
                                self._oversight.credentials.in_use(visit.credential, cut)
                            )
                        await self._admit(visit, visit.caller, "passing" not in scope)
                    if self._router:
                        await self._router.serve(self._app, scope, receive, send)
                    else:
                        await self._app(scope, receive, send)
        except asyncio.CancelledError:
            if not visit.was_cut:
                raise
            raise AuthenticationError("the key has been revoked, or has expired") from None

    async def _identify(self, visit: Visit, scope: Scope, headers: Headers) -> Caller:
        if dialect := scope["dialect"]:
            credential = visit.credential = await dialect.identify(scope)
            return self._guard.caller(credential, None)
        team, is_own = headers.get("cloche-team"), scope.get("on_own_socket")
        key = scope["key"] = headers.get("cloche-on-behalf-of") if is_own else key_in(scope)
        if is_own and key is None:
            # The operator need not restart the server in order to allow it.
            return self._guard.operator(team, headers.get("cloche-allow-emulation") == "1")
        session = None if key or is_own else self._site.session_in(scope, headers)
        if session and visit.rule.operation == "serve_mcp":
            raise AuthenticationError("/mcp needs an API key")
        visit.credential = self._guard.identify(key or session, by_cookie=bool(session))
        return self._guard.caller(visit.credential, team)

    async def _admit(self, visit: Visit, caller: Caller, is_paced: bool) -> None:
        rule = visit.rule
        give_up = time.monotonic() + _UPLOADS_PATIENCE * rule.is_upload
        while is_paced:
            try:
                self._guard.pace(caller)
                break
            except RateLimitError as error:
                # A client can't send a stream again, so an upload is held back instead.
                if time.monotonic() + error.retry_after > give_up:
                    raise
                await asyncio.sleep(error.retry_after)
        if rule.is_local and not caller.is_operator:
            hint = "Unset CLOCHE_URL, on the server's machine."
            raise AuthenticationError("only the server's own user may do this", hint)
        self._guard.permit(
            caller, rule.action, "sandbox" in visit.named or rule.needs == ANY_CREDENTIAL
        )

    def _headers_for(self, visit: Visit) -> list[tuple[bytes, bytes]]:
        found, caller = [(b"x-request-id", visit.id.encode())], visit.caller
        # A page must be able to read that its token has expired.
        if (caller and caller.sandbox_id) or visit.status == 401:
            found += browsers.FOR_ANY_ORIGIN
        elif caller and (warnings := self._oversight.spending.warnings):
            texts = (warnings.get(each or "") for each in (caller.team_id, caller.key_id))
            found += [(b"cloche-warning", each.encode()) for each in texts if each]
        return found
