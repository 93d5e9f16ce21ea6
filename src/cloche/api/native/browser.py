"""Routes for a sandbox's Chromium. Those for a page take the tab that is in front."""

import re
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import AfterValidator, BaseModel, Field

from cloche.api.native.context import Page, Reference
from cloche.api.native.previews import DAY, Lifetime
from cloche.api.native.screens import (
    A_PICTURE,
    FormatQuery,
    QualityQuery,
    ScaleQuery,
    StationLink,
    call,
    link_to,
    picture,
)
from cloche.api.responses import answer
from cloche.control.options import Strict
from cloche.control.previews import Station
from cloche.host.desktop import replies
from cloche.host.desktop.replies import ConsoleEntry, Download, Items, Tab
from cloche.host.replies import checked

router = APIRouter(prefix="/v1/sandboxes/{sandbox}/browser", tags=["browser"])
_TIMEOUT, _MAX_TEXT = 30, 1 << 20
_IS_LOCAL = re.compile(r"(?i)(([^/?#]*\.)?localhost|[\d.]+|\[[^\]]*\]|[^.:]+:\d+)(:\d+)?([/?#]|$)")


def _with_scheme(text: str) -> str:
    """As an address bar would take it."""
    if (url := text.strip()).startswith("/"):
        return f"file://{url}"
    if re.match(r"(?i)[a-z][a-z0-9+.-]*:(?!\d+([/?#]|$))", url):
        return url
    return f"{'http' if _IS_LOCAL.match(url) else 'https'}://{url}"


Timeout = Annotated[float, Field(gt=0, le=3600, description="Seconds.")]
TimeoutQuery = Annotated[Timeout, Query()]
TabId = Annotated[str, Path(max_length=256)]
Selector = Annotated[
    str, Field(min_length=1, max_length=4096, description="CSS, text=WORDS or ref=NUMBER.")
]


class _OfAPage(Strict):
    timeout: Timeout = _TIMEOUT


class Navigation(_OfAPage):
    url: Annotated[str, Field(min_length=1, max_length=_MAX_TEXT), AfterValidator(_with_scheme)]
    new_tab: bool = False
    wait: bool = Field(True, description="Whether to wait until all of the page has loaded.")


class PageClick(_OfAPage):
    selector: Selector
    button: Literal["left", "middle", "right"] = "left"
    count: int = Field(1, ge=1, le=3)


class Filling(_OfAPage):
    selector: Selector
    text: str = Field(max_length=_MAX_TEXT, description="For a list, an option's label or value.")
    submit: bool = Field(False, description="Then press Enter.")


class Script(_OfAPage):
    script: str = Field(max_length=_MAX_TEXT, description="JavaScript. A promise is awaited.")


class DialogAnswer(_OfAPage):
    accept: bool = True
    text: str | None = Field(None, max_length=_MAX_TEXT, description="For a prompt.")


class CdpOptions(Strict):
    expires_in: Lifetime = DAY


async def _asked(
    request: Request, sandbox: str, op: str, kind: type[BaseModel], **given: object
) -> Response:
    fields = checked(kind, (await call(request, sandbox, f"browser.{op}", **given))[0])
    return answer(vars(fields) | {"next_cursor": None} if isinstance(fields, Items) else fields)


@router.post("/links", status_code=201, response_model=StationLink)
async def create_cdp_link(
    request: Request, sandbox: Reference, options: CdpOptions | None = None
) -> Response:
    """A WebSocket address for Playwright or Puppeteer. It is revoked as a preview's link is."""
    await call(request, sandbox, "session.devtools")
    seconds = (options or CdpOptions()).expires_in
    return answer(await link_to(request, sandbox, Station.DEVTOOLS, seconds), 201)


@router.post("/goto", response_model=Tab)
async def go_to_page(request: Request, sandbox: Reference, options: Navigation) -> Response:
    return await _asked(request, sandbox, "goto", Tab, **vars(options))


@router.post("/click", response_model=Tab)
async def click_element(request: Request, sandbox: Reference, options: PageClick) -> Response:
    """Waits for the element, and then for any page that the click leads to."""
    return await _asked(request, sandbox, "click", Tab, **vars(options))


@router.post("/fill", response_model=Tab)
async def fill_element(request: Request, sandbox: Reference, options: Filling) -> Response:
    return await _asked(request, sandbox, "fill", Tab, **vars(options))


@router.post("/evaluate", response_model=replies.Value)
async def evaluate_script(request: Request, sandbox: Reference, options: Script) -> Response:
    return await _asked(request, sandbox, "evaluate", replies.Value, **vars(options))


@router.post("/dialog", response_model=Tab)
async def answer_dialog(request: Request, sandbox: Reference, options: DialogAnswer) -> Response:
    return await _asked(request, sandbox, "answer_dialog", Tab, **vars(options))


@router.get("/screenshot", response_class=Response, responses=A_PICTURE)
async def get_page_screenshot(
    request: Request,
    sandbox: Reference,
    full_page: bool = False,
    format: FormatQuery = "png",
    quality: QualityQuery = 80,
    scale: ScaleQuery = 1,
    timeout: TimeoutQuery = _TIMEOUT,
) -> Response:
    how = {"full_page": full_page, "format": format, "quality": quality, "scale": scale}
    _, data = await call(request, sandbox, "browser.screenshot", timeout=timeout, **how)
    return picture(data, format)


@router.get("/text", response_model=replies.PageText)
async def get_page_text(
    request: Request, sandbox: Reference, timeout: TimeoutQuery = _TIMEOUT
) -> Response:
    return await _asked(request, sandbox, "text", replies.PageText, timeout=timeout)


@router.get("/accessibility", response_model=replies.AccessibilityTree)
async def get_accessibility_tree(
    request: Request, sandbox: Reference, timeout: TimeoutQuery = _TIMEOUT
) -> Response:
    kind = replies.AccessibilityTree
    return await _asked(request, sandbox, "accessibility", kind, timeout=timeout)


@router.get("/console", response_model=Page[ConsoleEntry])
async def get_console(
    request: Request,
    sandbox: Reference,
    after: Annotated[int, Query(ge=0, description="An entry's id.")] = 0,
) -> Response:
    """Of all tabs, the oldest first, with uncaught errors and failed requests."""
    return await _asked(request, sandbox, "console", Items[ConsoleEntry], after=after)


@router.get("/downloads", response_model=Page[Download])
async def list_downloads(request: Request, sandbox: Reference) -> Response:
    """The files in ~/Downloads, the oldest first."""
    return await _asked(request, sandbox, "downloads", Items[Download])


@router.get("/tabs", response_model=Page[Tab])
async def list_tabs(request: Request, sandbox: Reference) -> Response:
    """The front one first."""
    return await _asked(request, sandbox, "tabs", Items[Tab])


@router.post("/tabs/{tab}/focus", response_model=Tab)
async def focus_tab(request: Request, sandbox: Reference, tab: TabId) -> Response:
    return await _asked(request, sandbox, "focus", Tab, tab=tab)


@router.delete("/tabs/{tab}", status_code=204)
async def close_tab(request: Request, sandbox: Reference, tab: TabId) -> None:
    await call(request, sandbox, "browser.close", tab=tab)
