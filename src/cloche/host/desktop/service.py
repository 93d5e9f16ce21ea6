"""The program in the guest that has the screen and Chromium, and requests to it."""

from __future__ import annotations

import asyncio
import contextlib
import time
from typing import TypeVar

import anyio
from pydantic import BaseModel

from cloche.errors import (
    ClocheError,
    DesktopFailedError,
    DesktopRestartedError,
    NoDesktopError,
    PathNotFoundError,
)
from cloche.host.desktop.exchange import Fields, exchange
from cloche.host.process import Process, Service
from cloche.host.replies import checked
from cloche.host.sandbox import Sandbox
from cloche.host.services import Services, end_detail, how_it_ended
from cloche.host.stream_pipe import StreamPipe

M = TypeVar("M", bound=BaseModel)
_SERVICE = Service(kind="desktop", name="desktop", variant="desktop", user="user", cwd="/home/user")
_MARK, _FOLDER = "/usr/share/cloche-desktop", "/dev/shm/.cloche-desktop"
_SOCKET, VIEWERS = f"{_FOLDER}/control", f"{_FOLDER}/rfb"
_POLL, _KEEPING, _STARTING, _REDIALLING = 0.02, 10, 120, 3


class Desktop:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._services = sandbox, Services(sandbox, "desktop")

    async def ask(self, kind: type[M], op: str, **arguments: object) -> M:
        return checked(kind, (await self.call(op, **arguments))[0])

    async def call(self, op: str, **arguments: object) -> tuple[Fields, bytes]:
        """The reply's fields, and its picture if it has one."""
        pipe, guest = await self._connect(), self._sandbox.guest
        try:
            return await exchange(pipe, {"op": op, **arguments})
        except OSError:
            raise guest.channel.failure or DesktopRestartedError(
                "the desktop's own program ended. This call was cut short"
            ) from None

    async def _dial(self) -> StreamPipe | None:
        """Not as a visitor's connection, which would count as activity."""
        return await StreamPipe.open(self._sandbox.guest.channel, "dial_path", path=_SOCKET)

    async def _connect(self) -> StreamPipe:
        """One that runs but has lost its socket is started again."""
        for _ in range(2):
            process = await self._running()
            give_up = max(process.info().started + _STARTING, time.time() + _REDIALLING)
            while time.time() < give_up:
                if pipe := await self._dial():
                    return pipe
                if why := await end_detail(process):
                    raise DesktopFailedError(f"the desktop could not start: {why}")
                await asyncio.sleep(_POLL)
            await self._services.kill([process])
        raise DesktopFailedError(f"the desktop does not listen at {_SOCKET}")

    async def _running(self) -> Process:
        """A new one is told how the last ended, and reports that as it would any crash."""
        if process := await self._services.running(_SERVICE.name):
            return process
        try:
            await self._sandbox.files("root").stat(_MARK, True)
        except PathNotFoundError:
            raise NoDesktopError("the sandbox's image has no desktop or browser") from None
        service, earlier = _SERVICE, self._services.by_name().get(_SERVICE.name, [])
        for last in [each for each in earlier if each.finished.is_set()][-1:]:
            # Its X server and its Chromium may have outlived it.
            await self._services.kill([last])
            if last.info().state == "ended":
                cause, words = await how_it_ended(last)
                crash = {"cause": f"the desktop ended: {cause}", "last_output": words[-1500:]}
                service = _SERVICE.model_copy(update={"settings": crash})
        return await self._services.running(service.name) or await self._services.start(service)

    async def keep_profile(self, *, whole: bool) -> None:
        """Before the files are saved, a running Chromium writes its cookies, or all that it has.

        A guest can delay that save by seconds, but can't make it fail.
        """
        if (last := self._services.all().get(_SERVICE.name)) and not last.finished.is_set():
            with anyio.move_on_after(_KEEPING), contextlib.suppress(ClocheError, OSError):
                if pipe := await self._dial():
                    await exchange(pipe, {"op": "session.keep_profile", "whole": whole})
