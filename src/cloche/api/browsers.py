"""What the API must mind because browsers call it: host names, origins and the session's cookie.

A session's secret is in two halves. One is a cookie, which scripts can't read. The other is in the
console's own storage, and is sent as a header. A browser sends a cookie to every port of a host,
so a sandbox's forwarded port may see the first half, and can do nothing with it.
"""

from __future__ import annotations

import ipaddress
import re

from starlette.datastructures import Headers
from starlette.requests import cookie_parser
from starlette.responses import Response
from starlette.types import Scope

from cloche.errors import ForbiddenError

CHECK, _CHECK_OFFER, _CHECK_LENGTH = "cloche-session", "cloche.session.", 24
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::(\d{1,5}))?")
FOR_ANY_ORIGIN = [
    (b"access-control-allow-origin", b"*"),
    (b"access-control-expose-headers", b"retry-after, x-request-id"),
]


def preflight(scope: Scope, headers: Headers) -> Response | None:
    """Any page may use a sandbox's token. No cookie goes with such a request."""
    is_one = scope.get("method") == "OPTIONS" and "access-control-request-method" in headers
    if not (is_one and scope["path"].startswith(("/v1/sandboxes/", "/v1/me"))):
        return None
    allowed = {"origin": "*", "methods": "GET, POST, PUT, DELETE"}
    allowed["headers"] = "authorization, content-type, idempotency-key, prefer"
    fields = {f"access-control-allow-{name}": value for name, value in allowed.items()}
    return Response(None, 204, fields | {"access-control-max-age": "7200"})


class Site:
    """The server as a browser knows it. `url` is the operator's word for that."""

    def __init__(self, url: str | None) -> None:
        self.url = url

    def origin(self, scope: Scope, headers: Headers) -> str:
        """Refuses a name that a stranger could have pointed at this server."""
        host = headers.get("host", "").lower()
        if self.url and host == self.url.partition("://")[2]:
            return self.url
        found, is_tls = _HOST.fullmatch(host), scope["scheme"] in ("https", "wss")
        if found and (is_tls or scope.get("on_own_socket") or _is_local(found[1] or found[2])):
            return f"{'https' if is_tls else 'http'}://{host}"
        raise ForbiddenError(
            f"this server does not go by the name {host[:100]!r}",
            "Use its address, or set server.url in config.toml.",
        )

    def own_page(self, scope: Scope, headers: Headers) -> str:
        """Refuses a request from any other page than its own. Returns its origin."""
        origin = self.origin(scope, headers)
        site = headers.get("sec-fetch-site", "same-origin")
        if headers.get("origin", origin) != origin or site != "same-origin":
            raise ForbiddenError("a session serves only the console's own pages", "Use a key.")
        return origin

    def session_in(self, scope: Scope, headers: Headers) -> str | None:
        offers = (each for each in scope.get("subprotocols", ()) if each.startswith(_CHECK_OFFER))
        if not (check := headers.get(CHECK) or next(offers, "").removeprefix(_CHECK_OFFER)):
            return None
        name = cookie_name("session", self.own_page(scope, headers))
        return cookie_parser(headers.get("cookie", "")).get(name, "-") + check[:_CHECK_LENGTH]


def _is_local(name: str) -> bool:
    try:
        return name == "localhost" or bool(ipaddress.ip_address(name))
    except ValueError:
        return False


def cookie_name(kind: str, origin: str) -> str:
    """With the port, since two servers on one host share their cookies."""
    port = found[3] if (found := _HOST.fullmatch(origin.partition("://")[2])) else None
    return f"{'__Host-' * origin.startswith('https:')}cloche_{kind}_{port or 0}"


def set_cookie(response: Response, kind: str, origin: str, value: str, seconds: float) -> None:
    """Only the one for a sign-on must come along from the provider's site."""
    response.set_cookie(
        cookie_name(kind, origin),
        value,
        int(seconds),
        secure=origin.startswith("https:"),
        httponly=True,
        samesite="strict" if kind == "session" else "lax",
    )


def halves(secret: str) -> tuple[str, str]:
    return secret[:-_CHECK_LENGTH], secret[-_CHECK_LENGTH:]
