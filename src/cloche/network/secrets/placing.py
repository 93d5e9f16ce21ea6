"""Puts a value in a request. Each way returns the forms in which the value then stands there."""

from __future__ import annotations

import base64
import binascii
from urllib.parse import quote, unquote_plus

from cloche.network.http.messages import Request

# A value in these would come back in a form that can't be masked, or be kept by the server.
_NEVER = (b"host", b"user-agent", b"referer", b"origin", b"range", b"sec-websocket-key")


def in_header(request: Request, template: str, value: str) -> list[bytes]:
    name, _, text = template.partition(": ")
    request.headers.set(name.encode(), text.replace("{}", value).encode())
    return [value.encode()]


def in_basic(request: Request, user: str, value: str) -> list[bytes]:
    token = base64.b64encode(f"{user}:{value}".encode())
    request.headers.set(b"Authorization", b"Basic " + token)
    return [token]


def in_query(request: Request, name: str, value: str) -> list[bytes]:
    path, _, query = request.target.partition("?")
    others = [p for p in query.split("&") if query and unquote_plus(p.partition("=")[0]) != name]
    encoded = quote(value, safe="")
    request.target = f"{path}?{'&'.join([*others, f'{quote(name)}={encoded}'])}"
    return [encoded.encode()]


def for_placeholder(request: Request, placeholder: str, value: str) -> list[bytes]:
    """Never in the path or the body, which are what a server stores and shows to others."""
    forms, mark, real = [], placeholder.encode(), value.encode()
    for index, (name, text) in enumerate(request.headers.pairs):
        if name.lower() in _NEVER:
            continue
        if mark in (pair := _basic_pair(text)):
            forms.append(token := base64.b64encode(pair.replace(mark, real)))
            request.headers.pairs[index] = (name, b"Basic " + token)
        elif mark in text:
            forms.append(real)
            request.headers.pairs[index] = (name, text.replace(mark, real))
    path, _, query = request.target.partition("?")
    if placeholder in query:
        forms.append((encoded := quote(value, safe="")).encode())
        request.target = f"{path}?{query.replace(placeholder, encoded)}"
    return forms


def _basic_pair(text: bytes) -> bytes:
    scheme, _, token = text.partition(b" ")
    try:
        return base64.b64decode(token.strip(), validate=True) if scheme.lower() == b"basic" else b""
    except binascii.Error:
        return b""
