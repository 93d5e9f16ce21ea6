"""Routes for a sandbox's screen."""

import base64
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import BaseModel, Field

from cloche.api.native.context import IdempotencyKey, Page, Reference, caller, plane, sandbox_of
from cloche.api.native.previews import DAY, Lifetime
from cloche.api.native.screens import (
    A_PICTURE,
    Format,
    FormatQuery,
    Quality,
    QualityQuery,
    Scale,
    ScaleQuery,
    StationLink,
    call,
    link_to,
    picture,
)
from cloche.api.responses import answer, while_connected
from cloche.control import ids
from cloche.control.options import Command, Environment, Strict, SystemText
from cloche.control.previews import Station
from cloche.errors import InvalidArgumentError
from cloche.host.desktop import launching
from cloche.host.desktop.actions import plan_of
from cloche.host.desktop.gestures import Gesture, Seconds, steps_of
from cloche.host.desktop.replies import Clipboard, DesktopInfo, Items, Recording, Seen, Window
from cloche.host.entrypoints import IN_THE_BACKGROUND
from cloche.host.replies import checked
from cloche.host.setup import VIEWER

router = APIRouter(prefix="/v1/sandboxes/{sandbox}/desktop", tags=["desktop"])
WindowId = Annotated[int, Path(ge=0, lt=1 << 32)]
_MAX_CLIPBOARD = 1 << 20


class Resolution(Strict):
    width: int = Field(ge=320, le=4096)
    height: int = Field(ge=240, le=4096)


class Input(Strict):
    gestures: list[Annotated[Gesture, Field(discriminator="type")]] = Field(max_length=1000)


class ActOptions(Strict):
    action: Any = Field(description="Of Anthropic's or OpenAI's computer-use tool, or a list.")
    scale: Scale = Field(1, description="Of the screenshot, and of the action's coordinates.")
    format: Format = "png"
    quality: Quality = 80
    settle: float = Field(2, ge=0, le=60, description="The most seconds to wait for stillness.")


class Acted(Seen):
    format: Format
    screenshot: str = Field(description="In base64.")


class ClipboardText(Strict):
    text: str = Field(max_length=_MAX_CLIPBOARD)


class LaunchOptions(Strict):
    cmd: Command = Field(min_length=1)
    cwd: SystemText | None = None
    env: Environment = Field({})
    user: str | None = Field(None, max_length=256)
    wait: Seconds = Field(30, description="The most seconds to wait for a new window.")


class Launched(BaseModel):
    process_id: str
    window: Window | None = Field(description="Null if none came in time.")


class RecordingOptions(Strict):
    path: SystemText = Field(min_length=1, max_length=4000, description="A new .mp4 or .webm.")
    fps: int = Field(15, ge=1, le=60)


class ViewOptions(Strict):
    interactive: bool = Field(False, description="Whether the mouse and the keyboard work.")
    expires_in: Lifetime = DAY


@router.get("", response_model=DesktopInfo)
async def get_desktop(request: Request, sandbox: Reference) -> Response:
    """Like every other call, it starts the screen. The crashes in it count as reported."""
    return answer(checked(DesktopInfo, (await call(request, sandbox, "session.status"))[0]))


@router.put("/resolution", status_code=204)
async def set_resolution(request: Request, sandbox: Reference, size: Resolution) -> None:
    await call(request, sandbox, "desktop.resize", **size.model_dump())


@router.get("/screenshot", response_class=Response, responses=A_PICTURE)
async def get_screenshot(
    request: Request,
    sandbox: Reference,
    region: Annotated[str | None, Query(max_length=64, description="X,Y,WIDTH,HEIGHT.")] = None,
    format: FormatQuery = "png",
    quality: QualityQuery = 80,
    scale: ScaleQuery = 1,
) -> Response:
    how = {"region": _region(region), "format": format, "quality": quality, "scale": scale}
    return picture((await call(request, sandbox, "desktop.screenshot", **how))[1], format)


def _region(text: str | None) -> list[int] | None:
    try:
        numbers = None if text is None else [int(each) for each in text.split(",")]
    except ValueError:
        numbers = []
    if numbers is not None and (len(numbers) != 4 or min(numbers[2:]) < 1):
        hint = "Give four whole numbers: x, y, width and height."
        raise InvalidArgumentError(f"{text!r} is not a region", hint)
    return numbers


@router.post("/input", status_code=204)
async def send_input(request: Request, sandbox: Reference, given: Input) -> None:
    """In order. If a key or a point is wrong, nothing is done."""
    await call(request, sandbox, "desktop.input", steps=steps_of(given.gestures))


@router.post("/act", response_model=Acted)
async def act(request: Request, sandbox: Reference, options: ActOptions) -> Response:
    """Carries out a model's action, waits for the screen to be still, and takes a screenshot."""
    plan, how = plan_of(options.action), options.model_dump(exclude={"action"})
    steps = steps_of(plan.gestures)
    fields, data = await call(request, sandbox, "desktop.act", steps=steps, zoom=plan.zoom, **how)
    seen = checked(Seen, fields).model_dump()
    return answer(seen | {"format": options.format, "screenshot": base64.b64encode(data).decode()})


@router.get("/clipboard", response_model=Clipboard)
async def read_clipboard(request: Request, sandbox: Reference) -> Response:
    return answer(checked(Clipboard, (await call(request, sandbox, "desktop.read_clipboard"))[0]))


@router.put("/clipboard", status_code=204)
async def write_clipboard(request: Request, sandbox: Reference, given: ClipboardText) -> None:
    await call(request, sandbox, "desktop.write_clipboard", text=given.text)


@router.get("/windows", response_model=Page[Window])
async def list_windows(request: Request, sandbox: Reference) -> Response:
    """The front one first."""
    found = checked(Items[Window], (await call(request, sandbox, "desktop.windows"))[0])
    return answer({"items": found.items, "next_cursor": None})


@router.post("/windows/{window}/focus", status_code=204)
async def focus_window(request: Request, sandbox: Reference, window: WindowId) -> None:
    await call(request, sandbox, "desktop.focus", window=window)


@router.delete("/windows/{window}", status_code=204)
async def close_window(request: Request, sandbox: Reference, window: WindowId) -> None:
    """As its own button would, so the program may ask first."""
    await call(request, sandbox, "desktop.close", window=window)


@router.post("/launch", response_model=Launched)
async def launch(
    request: Request,
    sandbox: Reference,
    options: LaunchOptions,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    spec = replace(IN_THE_BACKGROUND, **options.model_dump(exclude={"wait"}))
    box, key = await sandbox_of(request, sandbox), ids.process_id(idempotency_key)
    work = launching.launch(box, key, spec, options.wait)
    process, window = await while_connected(request.receive, work)
    return answer(Launched(process_id=process.id, window=window))


@router.post("/recording/start", response_model=Recording)
async def start_recording(
    request: Request, sandbox: Reference, options: RecordingOptions
) -> Response:
    fields, _ = await call(request, sandbox, "desktop.start_recording", **options.model_dump())
    return answer(checked(Recording, fields))


@router.post("/recording/stop", response_model=Recording)
async def stop_recording(request: Request, sandbox: Reference) -> Response:
    return answer(checked(Recording, (await call(request, sandbox, "desktop.stop_recording"))[0]))


@router.post("/links", status_code=201, response_model=StationLink)
async def create_view_link(
    request: Request, sandbox: Reference, options: ViewOptions | None = None
) -> Response:
    """To the live view. It is revoked as a preview's link is, and is not stored."""
    options = options or ViewOptions()
    if options.interactive:
        caller(request).require("desktop:write")
    await call(request, sandbox, "session.up")
    await plane(request).host.setup.ready(VIEWER)
    station = Station.CONTROL if options.interactive else Station.WATCH
    return answer(await link_to(request, sandbox, station, options.expires_in), 201)
