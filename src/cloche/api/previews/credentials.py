"""Takes Cloche's credentials out of a request, and gives a browser its cookie."""

from __future__ import annotations

import time
from dataclasses import dataclass

from cloche.api.previews.site import HEADER, PARAMETER
from cloche.control.tokens import Token
from cloche.network.http.messages import Headers, Request

# With that prefix, a browser takes the cookie from this host alone. It needs HTTPS.
_COOKIES = {"http": PARAMETER, "https": f"__Host-{PARAMETER}"}
_COOKIE_NAMES = {name.encode() for name in _COOKIES.values()}
_MOST_TRIED = 8


@dataclass(frozen=True)
class Credentials:
    link: list[str]
    header: list[str]
    cookies: list[str]


def is_our_cookie(pair: bytes) -> bool:
    return pair.partition(b"=")[0].strip() in _COOKIE_NAMES


def _without_parameter(url: str) -> tuple[str, list[str]]:
    """The rest stays as it was written."""
    path, _, query = url.partition("?")
    kept, found = [], []
    for pair in query.split("&"):
        name, _, value = pair.partition("=")
        found.append(value) if name == PARAMETER else kept.append(pair)
    return (f"{path}?{'&'.join(kept)}" if kept else path) if found else url, found


def take_credentials(request: Request) -> Credentials:
    headers, cookies = request.headers, []
    request.target, link = _without_parameter(request.target)
    header = [each.decode("latin-1") for each in headers.all(HEADER.encode())]
    headers.remove(HEADER.encode())
    pairs = []
    for name, value in headers.pairs:
        if PARAMETER.encode() in value and name.lower() == b"referer":
            value = _without_parameter(value.decode("latin-1"))[0].encode("latin-1")
        elif PARAMETER.encode() in value and name.lower() == b"cookie":
            crumbs = value.split(b";")
            ours = filter(is_our_cookie, crumbs)
            cookies += [each.partition(b"=")[2].strip().decode("latin-1") for each in ours]
            if not (value := b";".join(c for c in crumbs if not is_our_cookie(c)).strip()):
                continue
        pairs.append((name, value))
    headers.pairs = pairs
    return Credentials(link[:_MOST_TRIED], header[:_MOST_TRIED], cookies[-_MOST_TRIED:])


def is_navigation(request: Request) -> bool:
    """Over plain HTTP to another machine, browsers send no Sec-Fetch headers."""
    mode, accepted = request.headers.get(b"sec-fetch-mode"), request.headers.get(b"accept") or b""
    is_for_a_page = mode == b"navigate" if mode else b"text/html" in accepted
    return is_for_a_page and request.method in ("GET", "HEAD")


def may_use_cookie(request: Request, own_origin: str) -> bool:
    """Previews under one domain are one site to a browser, which sends each the others' way."""
    headers = request.headers
    site, origin = headers.get(b"sec-fetch-site"), headers.get(b"origin")
    if site == b"same-origin":
        return True
    if origin is not None and origin.lower() != own_origin.encode():
        return False
    if is_navigation(request):
        return True
    if site is None and origin is None and b"Mozilla/" in (headers.get(b"user-agent") or b""):
        return (headers.get(b"referer") or b"").lower().startswith(f"{own_origin}/".encode())
    return site in (None, b"none")


def set_cookie(headers: Headers, request: Request, scheme: str, token: Token) -> None:
    """In a frame, it is kept for that embedding site alone."""
    if request.headers.get(b"sec-fetch-dest") in (b"iframe", b"frame"):
        scope = "SameSite=None; Secure; Partitioned"
    else:
        scope = "SameSite=Lax" + "; Secure" * (scheme == "https")
    age = max(token.expires_at - int(time.time()), 1)
    cookie = f"{_COOKIES[scheme]}={token}; Path=/; Max-Age={age}; HttpOnly; {scope}"
    headers.pairs.append((b"Set-Cookie", cookie.encode()))
