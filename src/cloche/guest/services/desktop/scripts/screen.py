"""The X server, which is TigerVNC's, with a window manager and perhaps a panel."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from Xlib.display import Display

from .answers import FOLDER, Refused
from .input import Input
from .programs import Program, run, succeeds
from .recorder import Recorder
from .windows import Windows

T = TypeVar("T")
_PATIENCE, _FIRST_RETRY = 120, 0.5
# The clipboard is never sent, since the host could not keep it from those who may only watch.
_OPTIONS = (
    f"-depth 24 -dpi 96 -nolisten tcp -noreset -s 0 -rfbport -1 -rfbunixpath {FOLDER}/rfb "
    "-SecurityTypes None -AlwaysShared -FrameRate 60 -SendCutText=0 -SendPrimary=0 "
    "-AcceptSetDesktopSize=0 -UseBlacklist=0 -desktop Cloche -extension GLX"
)


class Screen:
    """python-xlib blocks, so all that uses it runs in one thread."""

    def __init__(self, program: Program) -> None:
        self.program, self.recorder = program, Recorder()
        self._thread, self._companions = ThreadPoolExecutor(1), list[asyncio.Task[None]]()

    @classmethod
    async def start(cls, size: tuple[int, int], has_panel: bool) -> Screen:
        for stale in ("/tmp/.X0-lock", "/tmp/.X11-unix/X0", f"{FOLDER}/rfb"):
            with contextlib.suppress(OSError):
                os.unlink(stale)
        told, tells = os.pipe()
        with open(told, "rb") as ready:
            argv = ["Xtigervnc", ":0", "-geometry", "{}x{}".format(*size), *_OPTIONS.split()]
            screen = cls(await Program.start([*argv, "-displayfd", str(tells)], [tells]))
            is_ready = await asyncio.to_thread(ready.readline)
        try:
            if not is_ready:
                why = screen.program.last_words()
                raise Refused("desktop_failed", f"the X server did not start: {why}")
            await screen._furnish(has_panel)
        except Exception:
            await screen.close()
            raise
        return screen

    async def _furnish(self, has_panel: bool) -> None:
        display = await self.ask(lambda: Display(":0"))
        self.windows = Windows(display)
        self.input = Input(display, self.windows)
        # It would read that file again at each change to the keyboard.
        manager = _keep("env", "XCOMPOSEFILE=/dev/null", "openbox", "--sm-disable")
        self._companions.append(asyncio.create_task(manager))
        await run("xsetroot", "-solid", "#3b4a63", "-cursor_name", "left_ptr")
        await self.until(self.windows.is_managed, "the window manager did not start")
        if has_panel:
            panel = _keep("tint2", "-c", "/usr/share/cloche-desktop/tint2rc")
            self._companions.append(asyncio.create_task(panel))
            await self.until(self.windows.has_panel, "the panel did not start")

    async def ask(self, work: Callable[[], T]) -> T:
        try:
            working = asyncio.get_running_loop().run_in_executor(self._thread, work)
            return await asyncio.wait_for(working, _PATIENCE)
        except asyncio.TimeoutError:
            hint = "A program may be holding it. `pkill -9 Xtigervnc` starts it again."
            raise Refused("desktop_failed", "the X server does not answer", hint) from None

    async def within(self, seconds: float, condition: Callable[[], T]) -> T:
        """Its first true value, or else its last."""
        give_up = (now := asyncio.get_running_loop().time)() + seconds
        while not (value := await self.ask(condition)) and now() < give_up:
            await asyncio.sleep(0.02)
        return value

    async def until(self, condition: Callable[[], object], otherwise: str) -> None:
        if not await self.within(_PATIENCE, condition):
            raise Refused("desktop_failed", otherwise)

    async def resize(self, width: int, height: int) -> None:
        name, clock = f"{width}x{height}", f"{width * height * 60 / 1e6:.2f}"
        if not await succeeds("xrandr", "--output", "VNC-0", "--mode", name):
            timings = map(str, (width, 0, 0, width, height, 0, 0, height))
            await succeeds("xrandr", "--newmode", name, clock, *timings)
            await run("xrandr", "--addmode", "VNC-0", name)
            await run("xrandr", "--output", "VNC-0", "--mode", name)

    async def close(self) -> None:
        for task in self._companions:
            task.cancel()
        await self.program.kill()
        self.recorder.interrupt()
        self._thread.shutdown(wait=False)


async def _keep(*argv: str) -> None:
    pause = _FIRST_RETRY
    while True:
        program = await Program.start(argv)
        try:
            await program.wait()
        except asyncio.CancelledError:
            await program.kill()
            raise
        await asyncio.sleep(pause := min(pause * 2, 60))
