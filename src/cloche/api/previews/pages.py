"""What a visitor is told when the app is not the one to answer."""

from __future__ import annotations

import html
from dataclasses import dataclass
from http import HTTPStatus

from cloche.network.http.messages import Body, Headers, Request, Response

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }}
main {{ max-width: 34rem; margin: 22vh auto 0; padding: 0 1.5rem }}
h1 {{ font-size: 1.4rem }}
small {{ opacity: 0.7 }}
</style>
<main><h1>{title}</h1><p>{advice}</p><small>Cloche · {code}</small></main>
</html>
"""
_ALWAYS = [
    (b"Cache-Control", b"no-store"),
    (b"Referrer-Policy", b"no-referrer"),
    (b"X-Content-Type-Options", b"nosniff"),
    (b"Content-Security-Policy", b"default-src 'none'; style-src 'unsafe-inline'"),
]


@dataclass
class Notice(Exception):
    """`code` goes in the header Cloche-Error."""

    status: int
    code: str
    title: str
    advice: str
    retry_after: int | None = None

    def response(self, request: Request) -> Response:
        if b"text/html" in (request.headers.get(b"accept") or b""):
            texts = {name: html.escape(getattr(self, name)) for name in ("code", "title", "advice")}
            kind, text = b"text/html", _PAGE.format(**texts)
        else:
            kind, text = b"text/plain", f"{self.title}. {self.advice}\n"
        data = text.encode(errors="replace")
        pairs = [
            (b"Content-Type", kind + b"; charset=utf-8"),
            (b"Cloche-Error", self.code.encode()),
        ]
        pairs += [(b"Content-Length", b"%d" % len(data)), *_ALWAYS]
        if self.status == 401:
            pairs.append((b"WWW-Authenticate", b"Cloche-Token"))
        if self.retry_after:
            pairs += [(name, b"%d" % self.retry_after) for name in (b"Retry-After", b"Refresh")]
        phrase = HTTPStatus(self.status).phrase.encode()
        return Response(self.status, Headers(pairs), Body(data), phrase)


def redirect(url: str) -> Response:
    pairs = [(b"Location", url.encode()), (b"Content-Length", b"0"), *_ALWAYS]
    return Response(302, Headers(pairs), reason=b"Found")


def private(had_a_path: bool) -> Notice:
    """The same for a sandbox that does not exist."""
    advice = "Open it with its link. If you did, that has expired or been revoked: ask for another."
    if had_a_path:
        advice = "A path was added to the end of the link. It goes before the question mark."
    return Notice(401, "unauthenticated", "This preview is private", advice)


def from_elsewhere() -> Notice:
    advice = "A private preview's cookie serves only its own pages. Others need the token."
    return Notice(403, "cross_origin", "Another page asked for this preview", advice)


def no_workers() -> Notice:
    advice = "One could read its links. Allow them with `cloche preview set --service-workers`."
    return Notice(403, "service_worker", "A private preview has no service workers", advice)


def no_preview() -> Notice:
    advice = "Use the address that `box.url(port)` or `cloche url BOX PORT` gave."
    return Notice(404, "not_found", "This address names no preview", advice)


def not_a_path() -> Notice:
    return Notice(400, "invalid_argument", "This is not a proxy", "Ask for a path, such as /.")


def not_a_websocket() -> Notice:
    advice = "Give it to Playwright's connect_over_cdp(), or to Puppeteer as browserWSEndpoint."
    return Notice(400, "invalid_argument", "This address takes a WebSocket", advice)


def not_listening(port: int) -> Notice:
    advice = "Start the server in the sandbox. This page tries again by itself."
    return Notice(502, "not_listening", f"Nothing is listening on port {port} yet", advice, 2)


def bad_answer(error: OSError) -> Notice:
    return Notice(502, "bad_answer", "The app gave no usable answer", f"The cause: {error}.")


def too_slow(seconds: float) -> Notice:
    advice = f"Nothing moved for {seconds:g} s."
    return Notice(504, "timed_out", "The app did not answer in time", advice)


def busy() -> Notice:
    advice = "It has its limit of connections open. Try again shortly."
    return Notice(503, "limit_reached", "The sandbox is busy", advice, 5)


def unavailable(code: str) -> Notice:
    """The error's own words may quote the guest's console, and are for the owner."""
    advice = "Its owner can see why with `cloche show` and `cloche resume`."
    return Notice(503, code, "The sandbox can't answer", advice)
