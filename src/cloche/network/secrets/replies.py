"""Masks a whole response: its head, and its body even if that is compressed."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import Mapping

import anyio

from cloche.network.http import framing
from cloche.network.http.messages import Body, Headers, Pairs, Request, Response, Through
from cloche.network.pipes import Pipe, Wrapped
from cloche.network.resolver import Unreachable
from cloche.network.secrets.masking import Masker

_WINDOW_BITS = {b"gzip": 31, b"x-gzip": 31, b"deflate": 15}
_PIECE = 128 << 10
_SILENCE = 1


def ask_for_what_can_be_masked(request: Request) -> None:
    """Compression that the gateway can't undo would hide an echo."""
    headers = request.headers
    for name, readable in (
        (b"accept-encoding", (*_WINDOW_BITS, b"identity")),
        (b"grpc-accept-encoding", (b"identity",)),
    ):
        offers = [each.strip() for each in (headers.get(name) or b"identity").split(b",")]
        kept = [each for each in offers if each.partition(b";")[0].strip().lower() in readable]
        if kept != offers:
            headers.set(name, b", ".join(kept) or b"identity")
    headers.remove(b"sec-websocket-extensions")


def masked(
    response: Response, method: str, forms: Mapping[bytes, bytes], *, may_decode: bool
) -> Response:
    """`forms` gives each one's placeholder, which takes its place in headers."""
    headers, body = Headers(_replaced(response.headers.pairs, forms)), response.body
    masker, coding = Masker(forms), (headers.get(b"content-encoding") or b"").lower()
    is_grpc = (headers.get(b"content-type") or b"").startswith(b"application/grpc")
    sieve = _Sieve(masker, framing.grpc if is_grpc else None)
    if coding in (b"", b"identity") or not may_decode or response.is_empty(method):
        body = _Masked(body, sieve, forms)
    elif coding in _WINDOW_BITS and response.status != 206:
        bits = _WINDOW_BITS[coding]
        body = _Deflated(_Masked(_Inflated(body, bits), sieve, forms), bits)
        headers.remove(b"content-length")
    else:
        body.close()
        raise Unreachable("the reply is compressed in a way that can't be searched for secrets")
    if tunnel := response.tunnel:
        is_websocket = (headers.get(b"upgrade") or b"").lower() == b"websocket"
        tunnel = _MaskedPipe(tunnel, _Sieve(masker, framing.websocket if is_websocket else None))
    return Response(response.status, headers, body, masker.whole(response.reason), tunnel)


def _replaced(pairs: Pairs, forms: Mapping[bytes, bytes]) -> Pairs:
    for form in sorted(forms, key=len, reverse=True):
        if any(form in name or form in value for name, value in pairs):
            pairs = [(n.replace(form, forms[form]), v.replace(form, forms[form])) for n, v in pairs]
    return pairs


class _Sieve:
    """Lets what is held back go at the end of a frame, or when the server has fallen silent."""

    def __init__(self, masker: Masker, size_of: framing.SizeOf | None) -> None:
        self._masker, self._frames = masker, size_of and framing.Frames(size_of)

    async def read(self, source: Body | Pipe) -> bytes:
        masker, frames = self._masker, self._frames
        while True:
            data = b""
            if masker.held and not frames and not (isinstance(source, Body) and source.is_ready()):
                with anyio.move_on_after(_SILENCE):
                    data = await source.read()
            else:
                data = await source.read()
            if not data:
                return masker.flush()
            out = masker.feed(data)
            if frames and [*frames.pieces(data)] and frames.is_between():
                out += masker.flush()
            if out:
                return out


class _Masked(Through):
    def __init__(self, inner: Body, sieve: _Sieve, forms: Mapping[bytes, bytes]) -> None:
        super().__init__(inner)
        self._sieve, self._forms = sieve, forms

    async def read(self) -> bytes:
        data = await self._sieve.read(self.inner)
        self.trailers = self.inner.trailers and _replaced(self.inner.trailers, self._forms)
        return data


class _MaskedPipe(Wrapped):
    def __init__(self, inner: Pipe, sieve: _Sieve) -> None:
        super().__init__(inner)
        self._sieve = sieve

    async def read(self) -> bytes:
        return await self._sieve.read(self.inner)


class _Inflated(Through):
    def __init__(self, inner: Body, bits: int) -> None:
        super().__init__(inner)
        self._bits, self._rest, self._has_begun = bits, b"", False
        self._state = zlib.decompressobj(bits)
        self._is_full = False

    def is_ready(self) -> bool:
        return False

    async def read(self) -> bytes:
        while True:
            # A few bytes can hold gigabytes.
            await asyncio.sleep(0)
            if not (self._is_full or self._rest):
                self._rest = await super().read()
                if not self._rest and self._has_begun and not self._state.eof:
                    raise ConnectionError("the reply's compression is cut short")
                if not self._rest:
                    return b""
            if data := self._inflate():
                return data

    def _inflate(self) -> bytes:
        if self._state.eof:
            self._state = zlib.decompressobj(self._bits)
        try:
            data, self._has_begun = self._state.decompress(self._rest, _PIECE), True
        except zlib.error:
            raise ConnectionError("the reply's compression is damaged") from None
        self._rest = self._state.unused_data if self._state.eof else self._state.unconsumed_tail
        self._is_full = len(data) == _PIECE and not self._state.eof
        return data


class _Deflated(Through):
    """Each piece is flushed, so that a stream of events still streams."""

    def __init__(self, inner: Body, bits: int) -> None:
        super().__init__(inner)
        self._state = zlib.compressobj(1, zlib.DEFLATED, bits)
        self._is_over = False

    async def read(self) -> bytes:
        if self._is_over:
            return b""
        if data := await super().read():
            return self._state.compress(data) + self._state.flush(zlib.Z_SYNC_FLUSH)
        self._is_over = True
        return self._state.flush()
