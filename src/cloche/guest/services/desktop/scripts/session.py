"""Keeps the screen and Chromium running, and tells of each crash once."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Generic, Protocol, TypeVar

from . import pictures
from .answers import Fields, Refused
from .chromium import Chromium
from .programs import Program
from .screen import Screen

_KEPT_CRASHES, _SHORT_LIFE, _MOST_SHORT_LIVES = 20, 20, 5
_NAMES = {"screen": "the X server", "browser": "Chromium"}
# Chromium writes its list of tabs 2.5 s after a change, and web storage sooner.
_WRITING_DELAY = 2.7
# A call sees its connection break a moment before the program's end is known.
_UNTIL_KNOWN = 1


class Part(Protocol):
    program: Program

    async def close(self) -> None: ...


P = TypeVar("P", bound=Part)


class Keeper(Generic[P]):
    """One that keeps on ending is started again only when a call needs it."""

    def __init__(
        self, start: Callable[[], Awaitable[P]], on_end: Callable[[P], Awaitable[None]]
    ) -> None:
        self._start, self._on_end = start, on_end
        self._starting: asyncio.Future[P] | None = None
        self.current: P | None = None
        self.short_lives = 0

    def begin(self) -> asyncio.Future[P]:
        if not self._starting:
            self._starting = asyncio.get_running_loop().create_future()
            self._starting.add_done_callback(lambda it: it.exception())
            self._keeping = asyncio.create_task(self._keep(self._starting))
        return self._starting

    async def _keep(self, started: asyncio.Future[P]) -> None:
        try:
            self.current = part = await self._start()
        except Exception as error:
            self._starting, self.short_lives = None, self.short_lives + 1
            started.set_exception(error)
            return
        started.set_result(part)
        began = time.monotonic()
        await part.program.wait()
        await self._on_end(part)
        await part.close()
        self.current = self._starting = None
        self.short_lives = self.short_lives + 1 if time.monotonic() - began < _SHORT_LIFE else 0
        if self.short_lives < _MOST_SHORT_LIVES:
            self.begin()

    async def get(self) -> P:
        while (part := await asyncio.shield(self.begin())).program.ended.done():
            await asyncio.sleep(0.02)
        return part


class Session:
    def __init__(self, has_panel: bool) -> None:
        self.size, self.crashes = (1280, 800), list[Fields]()
        self._untold: list[Fields] = []
        self._is_up = False
        self.screens = Keeper(lambda: Screen.start(self.size, has_panel), self._screen_ended)
        self.browsers = Keeper(self._start_chromium, self._chromium_ended)

    async def _start_chromium(self) -> Chromium:
        """A tab that brings it down is not opened over and over."""
        screen = await self.screens.get()
        return await Chromium.start(screen, with_old_tabs=self.browsers.short_lives < 3)

    async def _screen_ended(self, screen: Screen) -> None:
        self.note("screen", screen.program.cause(), screen.program.last_words())
        self._is_up = False
        if self.browsers.current:
            await self.browsers.current.program.kill()

    async def _chromium_ended(self, chromium: Chromium) -> None:
        await asyncio.wait([chromium.screen.program.ended], timeout=0.2)
        if not chromium.screen.program.ended.done():
            self.note("browser", chromium.program.cause(), chromium.program.last_words())

    def note(self, part: str, cause: str, last_output: str) -> None:
        crash = {"part": part, "time": time.time(), "cause": cause, "last_output": last_output}
        self.crashes = [*self.crashes, crash][-_KEPT_CRASHES:]
        self._untold = [*self._untold, crash][-_KEPT_CRASHES:]

    async def up(self, with_browser: bool = False) -> None:
        """A new screen is first seen with Chromium on it, if Chromium can start."""
        await self.screens.get()
        if with_browser:
            await self.browsers.get()
        elif not self._is_up:
            with contextlib.suppress(Refused):
                await self.browsers.get()
        self._is_up = True

    def _tell(self, with_browser: bool, outcome: str) -> None:
        if news := [each for each in self._untold if with_browser or each["part"] == "screen"]:
            self._untold = [each for each in self._untold if each not in news]
            crash = next((each for each in news if each["part"] == "screen"), news[-1])
            message = f"{_NAMES[crash['part']]} ended and was started again: {crash['cause']}"
            raise Refused("desktop_restarted", f"{message}. {outcome}")

    @contextlib.asynccontextmanager
    async def watched(self, with_browser: bool) -> AsyncIterator[None]:
        await self.up(with_browser)
        self._tell(with_browser, "This call was not carried out")
        try:
            yield
        except Exception as error:
            if not isinstance(error, Refused) or error.fields["error"] == "desktop_failed":
                await asyncio.sleep(_UNTIL_KNOWN)
                self._tell(with_browser, "This call was cut short")
            raise

    async def status(self) -> Fields:
        await self.up()
        self._untold.clear()
        screen = await self.screens.get()
        facts = await screen.ask(screen.input.facts)
        return facts | {"crashes": self.crashes, "recording": screen.recorder.path}

    async def warm_up(self) -> None:
        """For a template: what a first page and a first screenshot would wait for is loaded."""
        await self.up(with_browser=True)
        await (await self.browsers.get()).warm_up()
        screen = await self.screens.get()
        await screen.ask(lambda: pictures.encode(pictures.grab(settle=5), "jpeg", 80, 1))

    async def devtools(self) -> Fields:
        await self.up(with_browser=True)
        return (await self.browsers.get()).devtools

    async def keep_profile(self, whole: bool) -> None:
        if chromium := self.browsers.current:
            await chromium.write_cookies()
            await asyncio.sleep(_WRITING_DELAY * whole)
