"""Tools for a sandbox's screen. Their docstrings are what the model reads."""

import json
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

from mcp.types import ImageContent
from pydantic import Field

from cloche.integrations.mcp.replies import MAX_IMAGE_BYTES, Box, images, shortened
from cloche.integrations.mcp.workspace import sandbox_named

Point = Annotated[list[int], Field(description="[x, y], in pixels from the top left.")]
Action = Literal[
    "screenshot",
    "left_click",
    "double_click",
    "triple_click",
    "right_click",
    "middle_click",
    "mouse_move",
    "left_click_drag",
    "left_mouse_down",
    "left_mouse_up",
    "scroll",
    "type",
    "key",
    "hold_key",
    "wait",
    "zoom",
]
_QUALITIES = (70, 30, 5)


async def fitted(
    data: bytes, as_jpeg: Callable[[int], Awaitable[bytes]]
) -> list[ImageContent | str]:
    """One that is too large for a reply is taken again. Its size stays, so its points hold."""
    for quality in _QUALITIES:
        data = data if len(data) <= MAX_IMAGE_BYTES else await as_jpeg(quality)
    return images([data])


async def computer(
    sandbox: Box,
    action: Action,
    coordinate: Point = [],  # noqa: B006
    text: Annotated[
        str, Field(description='What to type, or keys to press or hold, such as "ctrl+l".')
    ] = "",
    start_coordinate: Point = [],  # noqa: B006
    scroll_direction: Literal["up", "down", "left", "right"] = "down",
    scroll_amount: Annotated[int, Field(description="Clicks of the wheel.")] = 3,
    duration: Annotated[float, Field(description="Seconds, for wait and hold_key.")] = 1,
    region: Annotated[list[int], Field(description="For zoom: [x0, y0, x1, y1].")] = [],  # noqa: B006
) -> list[ImageContent | str]:
    """Use the mouse and the keyboard of a `desktop` or `browser` sandbox, and see its screen.

    For a web page, the browser_ tools are quicker and surer.
    """
    desktop = (await sandbox_named(sandbox)).desktop
    given = {"coordinate": coordinate, "start_coordinate": start_coordinate, "region": region}
    own = {name: value for name, value in (*given.items(), ("text", text)) if value}
    wheel = {"scroll_direction": scroll_direction, "scroll_amount": scroll_amount}
    seen = await desktop.act(asked := {"action": action, "duration": duration, **own, **wheel})

    async def as_jpeg(quality: int) -> bytes:
        look = asked if action == "zoom" else {"action": "screenshot"}
        return (await desktop.act(look, format="jpeg", quality=quality)).screenshot

    return await fitted(seen.screenshot, as_jpeg)


async def launch_app(
    sandbox: Box, command: Annotated[str, Field(description="A shell line.")]
) -> str:
    """Start a program on the screen, such as st (a terminal), mousepad or pcmanfm."""
    window = (await (await sandbox_named(sandbox)).desktop.launch(command)).window
    return json.dumps(vars(window), ensure_ascii=False) if window else "It opened no new window."


async def list_windows(
    sandbox: Box, focus: Annotated[int, Field(description="First bring this one forward.")] = 0
) -> str:
    """List the windows on the screen, the front one first."""
    box = await sandbox_named(sandbox)
    if focus:
        await box.desktop.focus(focus)
    found = [vars(each) for each in await box.desktop.windows()]
    return await shortened(box, json.dumps(found, ensure_ascii=False))


async def live_view(
    sandbox: Box,
    interactive: Annotated[bool, Field(description="Let them use it, as to log in.")] = False,
) -> str:
    """Get a private link at which the user can watch the screen. It is good for a day."""
    return await (await sandbox_named(sandbox)).desktop.url(interactive=interactive)
