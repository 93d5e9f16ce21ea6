"""Routes for the console's own files. They hold nothing of any team's."""

import asyncio
import re
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from cloche.api.native.context import plane
from cloche.api.teams.sessions import site
from cloche.errors import NotFoundError
from cloche.host.setup import TERMINAL

router = APIRouter(include_in_schema=False)
_OWN = Path(__file__).with_name("static")
_NAME = re.compile(r"(xterm/)?((?:[a-z]+/){0,2}[a-z-]{1,40}\.(html|js|css|svg))")
_KINDS = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
# xterm.js writes styles of its own. The frames are previews, which have other origins.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' blob:; connect-src 'self'; frame-src http: https:; frame-ancestors 'none'; "
    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-cache",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@router.get("/")
@router.get("/console")
async def get_front_page() -> Response:
    return RedirectResponse("/console/")


@router.get("/console/{name:path}")
async def get_console_file(request: Request, name: str) -> Response:
    site(request).origin(request.scope, request.headers)
    try:
        if not (found := _NAME.fullmatch(name or "index.html")):
            raise FileNotFoundError
        if found[1]:
            await plane(request).depot.provide(TERMINAL)
        folder = plane(request).host.assets.terminal if found[1] else _OWN
        data = await asyncio.to_thread((folder / found[2]).read_bytes)
    except OSError:
        raise NotFoundError("the console has no such file", "It is at /console/.") from None
    return Response(data, headers=_HEADERS, media_type=_KINDS[found[3]])


@router.post("/v1/console/terminal", status_code=204)
async def set_up_terminal(request: Request) -> None:
    """Fetches xterm.js from Debian, the first time."""
    await plane(request).host.setup.ready(TERMINAL)
