"""The program in the guest that has the screen and Chromium, and requests to it."""

from __future__ import annotations

import asyncio
import contextlib
import json
from typing import Any, TypeVar

import anyio
from pydantic import BaseModel

from cloche.errors import (
    ClocheError,
    DesktopFailedError,
    DesktopRestartedError,
    GuestError,
    NoDesktopError,
    PathNotFoundError,
    error_from_code,
)
from cloche.host.process import Process, Service
from cloche.host.replies import checked, printable, refusal
from cloche.host.sandbox import Sandbox
from cloche.host.services import Services, end_detail
from cloche.host.stream_pipe import StreamPipe

M = TypeVar("M", bound=BaseModel)
Fields = dict[str, Any]
_SERVICE = Service(kind="desktop", name="desktop", variant="desktop", user="user", cwd="/home/user")
_MARK, _FOLDER = "/usr/share/cloche-desktop", "/dev/shm/.cloche-desktop"
_SOCKET, VIEWERS = f"{_FOLDER}/control", f"{_FOLDER}/rfb"
_MAX_FIELDS, _MAX_PICTURE, _POLL, _KEEPING = 32 << 20, 64 << 20, 0.02, 10
_REFUSALS = {
    *("desktop_failed", "desktop_restarted", "element_not_found", "file_error"),
    *("invalid_argument", "limit_reached", "not_found", "page_failed", "wrong_state"),
}


class Desktop:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._services = sandbox, Services(sandbox, "desktop")

    async def ask(self, kind: type[M], op: str, **arguments: object) -> M:
        return checked(kind, (await self.call(op, **arguments))[0])

    async def call(self, op: str, **arguments: object) -> tuple[Fields, bytes]:
        """The reply's fields, and its picture if it has one."""
        process = await self._running(may_tell=not op.startswith("session."))
        guest = self._sandbox.guest
        while not (pipe := await self._dial()):
            if why := await end_detail(process):
                raise DesktopFailedError(f"the desktop could not start: {why}")
            await asyncio.sleep(_POLL)
        try:
            return await _exchange(pipe, {"op": op, **arguments})
        except OSError:
            raise guest.channel.failure or DesktopRestartedError(
                "the desktop's own program ended. This call was cut short"
            ) from None

    async def _dial(self) -> StreamPipe | None:
        """Not as a visitor's connection, which would count as activity."""
        return await StreamPipe.open(self._sandbox.guest.channel, "dial_path", path=_SOCKET)

    async def _running(self, may_tell: bool) -> Process:
        if process := await self._services.running(_SERVICE.name):
            return process
        try:
            await self._sandbox.files("root").stat(_MARK, True)
        except PathNotFoundError:
            raise NoDesktopError("the sandbox's image has no desktop or browser") from None
        if earlier := self._services.by_name().get(_SERVICE.name):
            # Its X server and its Chromium may have outlived it.
            await self._services.kill([each for each in earlier if each.finished.is_set()][-1:])
        if process := await self._services.running(_SERVICE.name):
            return process
        process = await self._services.start(_SERVICE)
        if may_tell and earlier and earlier[-1].info().state == "ended":
            why = await end_detail(earlier[-1])
            message = f"the desktop ended and was started again: {why}"
            raise DesktopRestartedError(f"{message}. This call was not carried out")
        return process

    async def keep_profile(self, *, whole: bool) -> None:
        """Before the files are saved, a running Chromium writes its cookies, or all that it has.

        A guest can delay that save by seconds, but can't make it fail.
        """
        if (last := self._services.all().get(_SERVICE.name)) and not last.finished.is_set():
            with anyio.move_on_after(_KEEPING), contextlib.suppress(ClocheError, OSError):
                if pipe := await self._dial():
                    await _exchange(pipe, {"op": "session.keep_profile", "whole": whole})


async def _exchange(pipe: StreamPipe, request: Fields) -> tuple[Fields, bytes]:
    taken = bytearray()

    async def take(count: int) -> bytes:
        while len(taken) < count:
            if not (more := await pipe.read()):
                raise ConnectionResetError
            taken.extend(more)
        part = bytes(taken[:count])
        del taken[:count]
        return part

    try:
        await pipe.write(json.dumps(request).encode() + b"\n")
        sizes = int(await take(8), 16), int(await take(8), 16)
        if not (0 < sizes[0] <= _MAX_FIELDS and 0 <= sizes[1] <= _MAX_PICTURE):
            raise GuestError(f"the desktop's reply is over {_MAX_FIELDS >> 20} MiB")
        fields = dict(json.loads(await take(sizes[0]), parse_constant=lambda name: None))
        picture = await take(sizes[1])
    except (ValueError, TypeError, RecursionError):
        raise GuestError("the desktop sent a malformed reply") from None
    finally:
        pipe.close(in_order=False)
    if "error" in fields:
        raise _error_in(fields)
    return fields, picture


def _error_in(fields: Fields) -> ClocheError:
    if (code := str(fields["error"])) not in _REFUSALS:
        return refusal(fields)
    message, hint = (printable(str(fields.get(name) or "")[:2000]) for name in ("message", "hint"))
    return error_from_code(code, message, hint)
