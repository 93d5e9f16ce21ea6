"""A sandbox's screen."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from typing import Any

from cloche.client._async.connection import AsyncConnection
from cloche.client._async.files import AnyPath
from cloche.client.messages import Command, Json, segment
from cloche.results import from_json
from cloche.screens import Crash, DesktopInfo, Launch, Observation, Recording, Window


class AsyncDesktop:
    """Points are pixels from the top left. Where one is optional, the default is the pointer's.

    `keys` are names joined by +, such as "ctrl+shift", which are held meanwhile.
    """

    def __init__(self, connection: AsyncConnection, sandbox_path: str) -> None:
        self._connection, self._path = connection, f"{sandbox_path}/desktop"

    async def _post(self, route: str, **body: object) -> Json:
        """It is never sent twice, since a second click is another click."""
        return await self._connection.call("POST", self._path + route, body=body, repeatable=False)

    async def _do(self, kind: str, **fields: object) -> None:
        given = {name: value for name, value in fields.items() if value is not None}
        await self._post("/input", gestures=[{"type": kind, **given}])

    async def info(self) -> DesktopInfo:
        info = await self._connection.call("GET", self._path)
        crashes = [from_json(Crash, each) for each in info["crashes"]]
        return from_json(DesktopInfo, info | {"cursor": tuple(info["cursor"]), "crashes": crashes})

    async def screenshot(
        self,
        region: Sequence[int] | None = None,
        *,
        format: str = "png",
        quality: int | None = None,
        scale: float | None = None,
    ) -> bytes:
        """A "png" or a "jpeg". The region is x, y, width and height."""
        query = {"format": format, "quality": quality, "scale": scale}
        part = {"region": None if region is None else ",".join(map(str, region))}
        return await self._connection.read(f"{self._path}/screenshot", **query, **part)

    async def act(
        self,
        action: object,
        *,
        scale: float | None = None,
        format: str | None = None,
        quality: int | None = None,
        settle: float | None = None,
    ) -> Observation:
        """Carry out what Anthropic's or OpenAI's computer-use tool asks, and look at the result.

        `action` is a dict, an object of either maker's SDK, a whole tool call, or a list of these.
        `scale` is that of the screenshot and of the action's coordinates. It waits up to `settle`
        seconds, 2 by default, for the screen to be still.
        """
        how = {"scale": scale, "format": format, "quality": quality, "settle": settle}
        seen = await self._post("/act", action=_as_json(action), **how)
        seen |= {"screenshot": base64.b64decode(seen["screenshot"])}
        seen |= {"media_type": f"image/{seen['format']}", "cursor": tuple(seen["cursor"])}
        return from_json(Observation, seen)

    async def move(self, x: int, y: int) -> None:
        await self._do("move", x=x, y=y)

    async def click(
        self,
        x: int | None = None,
        y: int | None = None,
        *,
        button: str = "left",
        count: int = 1,
        keys: str | None = None,
    ) -> None:
        """The buttons are "left", "middle", "right", "back" and "forward"."""
        await self._do("click", x=x, y=y, button=button, count=count, keys=keys)

    async def mouse_down(self, button: str = "left") -> None:
        await self._do("mouse_down", button=button)

    async def mouse_up(self, button: str = "left") -> None:
        await self._do("mouse_up", button=button)

    async def drag(
        self, *path: Sequence[int], button: str = "left", keys: str | None = None
    ) -> None:
        """From the first (x, y), through the others. One alone is where to drag to."""
        await self._do("drag", path=path, button=button, keys=keys)

    async def scroll(
        self,
        direction: str = "down",
        amount: int = 3,
        *,
        x: int | None = None,
        y: int | None = None,
        keys: str | None = None,
    ) -> None:
        """By that many clicks of the wheel: "up", "down", "left" or "right"."""
        await self._do("scroll", direction=direction, amount=amount, x=x, y=y, keys=keys)

    async def type(self, text: str) -> None:
        """Any Unicode text, key by key. A line end is Enter."""
        await self._do("type", text=text)

    async def press(self, keys: str, *, repeat: int = 1, hold: float = 0) -> None:
        """A key or a chord, such as "enter" or "ctrl+shift+t", held for `hold` seconds."""
        await self._do("press", keys=keys, repeat=repeat, hold=hold)

    async def clipboard(self) -> str:
        return str((await self._connection.call("GET", f"{self._path}/clipboard"))["text"])

    async def set_clipboard(self, text: str) -> None:
        await self._connection.call("PUT", f"{self._path}/clipboard", body={"text": text})

    async def windows(self) -> list[Window]:
        """The front one first."""
        found = await self._connection.items(f"{self._path}/windows")
        return [from_json(Window, each) for each in found]

    def _of(self, window: int | Window) -> str:
        number = window.id if isinstance(window, Window) else window
        return f"{self._path}/windows/{segment(str(number))}"

    async def focus(self, window: int | Window) -> None:
        await self._connection.call("POST", f"{self._of(window)}/focus")

    async def close_window(self, window: int | Window) -> None:
        """As its own button would, so the program may ask first."""
        await self._connection.call("DELETE", self._of(window))

    async def launch(
        self,
        cmd: Command,
        *,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        wait: float | None = None,
    ) -> Launch:
        """Start a command, and wait up to `wait` seconds, 30 by default, for its window."""
        made = await self._post("/launch", cmd=cmd, cwd=cwd, env=env, user=user, wait=wait)
        window = from_json(Window, made["window"]) if made["window"] else None
        return Launch(process_id=made["process_id"], window=window)

    async def set_resolution(self, width: int, height: int) -> None:
        size = {"width": width, "height": height}
        await self._connection.call("PUT", f"{self._path}/resolution", body=size)

    async def start_recording(self, path: AnyPath, *, fps: int | None = None) -> None:
        """To a new .mp4 or .webm file in the sandbox."""
        await self._post("/recording/start", path=path, fps=fps)

    async def stop_recording(self) -> Recording:
        return from_json(Recording, await self._post("/recording/stop"))

    async def _link(self, interactive: bool, expires_in: float | None) -> Json:
        body = {"interactive": interactive, "expires_in": expires_in}
        return await self._connection.call("POST", f"{self._path}/links", body=body)

    async def url(self, *, interactive: bool = False, expires_in: float | None = None) -> str:
        """A private link to the live view, good for a day by default. previews.revoke() ends it."""
        return str((await self._link(interactive, expires_in))["url"])


def _as_json(action: Any) -> object:
    if isinstance(action, list | tuple):
        return [_as_json(each) for each in action]
    return action.model_dump(mode="json") if hasattr(action, "model_dump") else action
