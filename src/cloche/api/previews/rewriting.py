"""The few headers that do not pass a preview unchanged."""

from __future__ import annotations

import re

from cloche.api.previews.credentials import is_our_cookie
from cloche.network.http.messages import Headers, Response

_DOMAIN = re.compile(rb";\s*domain\s*=[^;]*", re.I)


def mark_forwarded(headers: Headers, scheme: str, peer: str, trusts_peer: bool) -> None:
    earlier = headers.all(b"x-forwarded-for") if trusts_peer else []
    headers.set(b"X-Forwarded-For", b", ".join([*earlier, peer.encode()]))
    headers.set(b"X-Forwarded-Proto", scheme.encode())
    headers.set(b"X-Forwarded-Host", headers.get(b"host") or b"")


def _move(headers: Headers, name: bytes, old: str, new: str) -> None:
    """If it is a URL of the old origin."""
    value, start = headers.get(name) or b"", old.encode()
    if value.lower().startswith(start) and value[len(start) :][:1] in (b"", b"/", b"?", b"#"):
        headers.set(name, new.encode() + value[len(start) :])


def disguise(headers: Headers, origin: str, port: int) -> None:
    """As a request from a browser inside the sandbox."""
    headers.set(b"Host", b"localhost:%d" % port)
    headers.remove(b"x-forwarded-host", b"x-forwarded-proto")
    for name in (b"Origin", b"Referer"):
        _move(headers, name, origin, f"http://localhost:{port}")


def undisguise(headers: Headers, origin: str, port: int) -> None:
    _move(headers, b"Location", f"http://localhost:{port}", origin)


def confine(response: Response) -> None:
    """The app's cookies are for its own host, and the visitor's connection is not its to close."""
    headers = response.headers
    if not response.tunnel:
        headers.remove(b"connection", b"keep-alive")
    headers.pairs = [
        (name, _DOMAIN.sub(b"", value) if name.lower() == b"set-cookie" else value)
        for name, value in headers.pairs
        if not (name.lower() == b"set-cookie" and is_our_cookie(value))
    ]
