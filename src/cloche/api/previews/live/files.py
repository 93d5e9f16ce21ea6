"""The live view's page and scripts. They hold nothing of any sandbox's."""

from __future__ import annotations

import asyncio
import re
from pathlib import Path

from cloche.api.previews import pages
from cloche.network.http.messages import Body, Headers, Response

_OWN = Path(__file__).with_name("static")
_NAME = re.compile(r"(novnc/)?((?:[a-z0-9_-]+/){0,8}[a-zA-Z0-9_-]{1,80}\.(html|js|css))")
_KINDS = {"html": b"text/html", "js": b"text/javascript", "css": b"text/css"}
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src data: blob:; "
    b"connect-src 'self'; base-uri 'none'; form-action 'none'"
)


async def served(name: str, novnc: Path) -> Response:
    try:
        if not (found := _NAME.fullmatch(name)):
            raise FileNotFoundError
        data = await asyncio.to_thread(((novnc if found[1] else _OWN) / found[2]).read_bytes)
    except OSError:
        raise pages.no_preview() from None
    pairs = [
        (b"Content-Type", _KINDS[found[3]] + b"; charset=utf-8"),
        (b"Content-Length", b"%d" % len(data)),
        (b"Cache-Control", b"max-age=86400" if found[1] else b"no-store"),
        (b"Content-Security-Policy", _POLICY),
        (b"Referrer-Policy", b"no-referrer"),
        (b"X-Content-Type-Options", b"nosniff"),
    ]
    return Response(200, Headers(pairs), Body(data), b"OK")
