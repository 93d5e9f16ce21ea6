"""HTTP that the server makes for a caller. It goes as a sandbox's does, and is judged likewise."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from urllib.parse import urljoin

import anyio

from cloche.errors import DownloadError
from cloche.host.imaging.uploads import save
from cloche.images.files.unpacking import Allowance
from cloche.network.dialer import Dialer, explained
from cloche.network.http.messages import Headers, Request, Response
from cloche.network.http.upstream import Upstream
from cloche.network.policy.hosts import Url
from cloche.network.policy.judge import Refused, upheld
from cloche.version import __version__

_SILENCE, _MAX_REDIRECTS = 60, 10
_REDIRECTS = (301, 302, 303, 307, 308)


class Answer:
    def __init__(self, url: Url, response: Response, is_from_elsewhere: bool) -> None:
        self.url, self.status, self._response = url, response.status, response
        self.is_from_elsewhere = is_from_elsewhere

    def header(self, name: str) -> str:
        return (self._response.headers.get(name.encode()) or b"").decode("latin-1")

    async def pieces(self) -> AsyncIterator[bytes]:
        while True:
            try:
                with anyio.fail_after(_SILENCE):
                    piece = await self._response.body.read()
            except OSError as error:
                why = explained(error) or f"nothing came for {_SILENCE} s"
                message = f"the download from {self.url.authority} was cut off: {why}"
                raise DownloadError(message) from None
            if not piece:
                return
            yield piece

    async def whole(self, most: int) -> bytes:
        data = bytearray()
        async for piece in self.pieces():
            data += piece
            if len(data) > most:
                raise DownloadError(f"{self.url.authority} sent over {most} bytes for a document")
        return bytes(data)

    async def save(self, path: Path, allowance: Allowance, on_size: Callable[[int], None]) -> str:
        """Returns its digest. `on_size` hears how much has come."""
        digest = hashlib.sha256()

        async def counted() -> AsyncIterator[bytes]:
            size = 0
            async for piece in self.pieces():
                digest.update(piece)
                on_size(size := size + len(piece))
                yield piece

        await save(counted(), path, allowance)
        return f"sha256:{digest.hexdigest()}"


@contextlib.asynccontextmanager
async def fetched(
    dialer: Dialer, address: str, headers: Mapping[str, str] = {}, form: str | None = None
) -> AsyncIterator[Answer]:
    """A GET follows redirects, but never from HTTPS to HTTP. Authorization stays at its origin."""
    first = url = _parsed(address)
    with contextlib.closing(Upstream(dialer)) as upstream:
        for _ in range(_MAX_REDIRECTS):
            request = _request(url, headers, form)
            if is_elsewhere := (url.scheme, url.target) != (first.scheme, first.target):
                request.headers.remove(b"authorization")
            response = await _send(dialer, upstream, url, request)
            answer = Answer(url, response, is_elsewhere)
            with contextlib.closing(response.body):
                if form or answer.status not in _REDIRECTS:
                    yield answer
                    return
            onward = _parsed(answer.header("location"), url)
            if (url.scheme, onward.scheme) == ("https", "http"):
                raise DownloadError(f"{url.authority} redirects from HTTPS to plain HTTP")
            url = onward
    raise DownloadError(f"{first.authority} redirects more than {_MAX_REDIRECTS} times")


def _parsed(address: str, base: Url | None = None) -> Url:
    try:
        if not address.isascii():
            raise ValueError("it must be ASCII, with % escapes")
        return Url.parse(urljoin(str(base or ""), address), ("http", "https"))
    except ValueError as error:
        raise DownloadError(f"{address[:200]!r} can't be fetched: {error}") from None


def _request(url: Url, given: Mapping[str, str], form: str | None) -> Request:
    fields = {"Host": url.authority, "User-Agent": f"cloche/{__version__}", **given}
    headers = Headers((name.encode(), value.encode()) for name, value in fields.items())
    if form is None:
        return Request("GET", url.path, headers)
    headers.set(b"Content-Type", b"application/x-www-form-urlencoded")
    return Request("POST", url.path, headers).with_body(form.encode())


async def _send(dialer: Dialer, upstream: Upstream, url: Url, request: Request) -> Response:
    try:
        if upheld(dialer.judge.request(url.target, {request.method}, url.path, True)).handler:
            raise Refused.because(f"{url.authority} has a handler, which only RUN can use")
        with anyio.fail_after(_SILENCE):
            return await upstream.send(url, request)
    except Refused as refusal:
        wanted = refusal.verdict.wanted
        hint = refusal.verdict.hint or (wanted and f"Allow it: --allow '{wanted}'.")
        raise DownloadError(str(refusal), hint) from None
    except OSError as error:
        raise DownloadError(str(error) or f"{url.authority} gave no answer") from None
