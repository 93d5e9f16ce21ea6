"""The requests that concern the screen."""

from __future__ import annotations

import asyncio
import subprocess
from functools import partial
from typing import Any

from . import pictures
from .answers import Fields, Refused
from .screen import Screen
from .session import Session

_TYPED_AT_ONCE, _MAX_CLIPBOARD, _PATIENCE, _TIMED_OUT = 64, 4 << 20, 10, 124
_XCLIP = ("xclip", "-selection", "clipboard")


class Desktop:
    def __init__(self, session: Session) -> None:
        self._session, self._screen = session, session.screens.get
        self._hands = asyncio.Lock()

    async def screenshot(self, region: list[int] | None, **how: Any) -> Fields:
        def work() -> Fields:
            whole = pictures.grab()
            return pictures.encode(pictures.cut(whole, region, 1) if region else whole, **how)

        return await (await self._screen()).ask(work)

    async def act(
        self, steps: list[list[Any]], zoom: list[int] | None, settle: float, **how: Any
    ) -> Fields:
        """A zoom is as large as the screenshot would have been."""
        screen, scale = await self._screen(), how["scale"]

        def look() -> Fields:
            picture = whole = pictures.grab(settle if steps else 0)
            if zoom:
                picture = pictures.cut(whole, zoom, scale)
                how["scale"] *= min(whole.width / picture.width, whole.height / picture.height)
            cursor = [int(each * scale) for each in screen.input.facts()["cursor"]]
            return pictures.encode(picture, **how) | {"cursor": cursor}

        await self.input(steps, scale)
        return await screen.ask(look)

    async def input(self, steps: list[list[Any]], scale: float = 1) -> None:
        """One request's steps are never mixed with another's."""
        screen = await self._screen()
        async with self._hands:
            moves = [step for step in steps if step[0] == "move"]
            places = await screen.ask(lambda: screen.input.place([it[1:3] for it in moves], scale))
            for step, place in zip(moves, places, strict=True):
                step[1:3] = place
            if any(step[0] in ("key", "type") for step in steps):
                await screen.ask(screen.input.read_keyboard)
            left = steps[::-1]
            try:
                while left:
                    await _take(screen, left)
            finally:
                # If it is cut short, no key or button stays down.
                ups = [step for step in left if step[0] in ("key", "button") and not step[2]]
                await asyncio.shield(_take(screen, ups)) if ups else None

    async def windows(self) -> Fields:
        screen = await self._screen()
        return {"items": await screen.ask(screen.windows.all)}

    async def focus(self, window: int) -> None:
        screen = await self._screen()
        await screen.ask(lambda: screen.windows.focus(window))
        if not await screen.within(_PATIENCE, lambda: screen.windows.focused() == window):
            hint = "It may have a dialog open. Take a screenshot."
            raise Refused("wrong_state", f"the window {window} did not take the focus", hint)

    async def close(self, window: int) -> None:
        screen = await self._screen()
        await screen.ask(lambda: screen.windows.close(window))

    async def resize(self, width: int, height: int) -> None:
        if (screen := await self._screen()).recorder.path:
            raise Refused("wrong_state", "the screen is being recorded", "Stop that first.")
        await screen.resize(width, height)
        self._session.size = width, height
        await screen.ask(lambda: pictures.grab(settle=2))

    async def start_recording(self, path: str, fps: int) -> Fields:
        return await (await self._screen()).recorder.start(path, fps)

    async def stop_recording(self) -> Fields:
        return await (await self._screen()).recorder.stop()

    async def read_clipboard(self) -> Fields:
        script = f'timeout {_PATIENCE} "$@" | head -c {_MAX_CLIPBOARD + 1}'
        argv = ["bash", "-o", "pipefail", "-c", script, "-"]
        done = await asyncio.to_thread(
            subprocess.run, [*argv, *_XCLIP, "-out"], capture_output=True
        )
        if len(done.stdout) > _MAX_CLIPBOARD:
            raise Refused("limit_reached", f"the clipboard holds over {_MAX_CLIPBOARD >> 20} MiB")
        if done.returncode == _TIMED_OUT:
            hint = "Copy again, or set the clipboard."
            raise Refused("wrong_state", "the program that has the clipboard does not answer", hint)
        return {"text": done.stdout.decode(errors="replace")}

    async def write_clipboard(self, text: str) -> None:
        """xclip stays behind as the clipboard's owner, which it becomes only after it has left."""
        screen, nowhere = await self._screen(), subprocess.DEVNULL
        before = await screen.ask(screen.windows.clipboard_owner)
        options = {"input": text.encode(), "stdout": nowhere, "stderr": nowhere, "check": True}
        await asyncio.to_thread(partial(subprocess.run, **options), _XCLIP)
        await screen.within(_PATIENCE, lambda: screen.windows.clipboard_owner() not in (before, 0))


async def _take(screen: Screen, left: list[list[Any]]) -> None:
    """Takes the next steps off the end, as far as a wait or a piece of text."""
    batch: list[list[Any]] = []
    while left and left[-1][0] != "wait" and not (batch and batch[-1][0] == "type"):
        batch.append(step := left.pop())
        if step[0] == "type" and (rest := step[1][_TYPED_AT_ONCE:]):
            step[1] = step[1][:_TYPED_AT_ONCE]
            left.append(["type", rest])

    def work() -> None:
        for name, *arguments in batch:
            getattr(screen.input, name)(*arguments)
        screen.input.flush()

    await screen.ask(work) if batch else await asyncio.sleep(left.pop()[1])
