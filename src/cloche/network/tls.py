"""TLS over a pipe, as either side."""

from __future__ import annotations

import contextlib
import ssl

import anyio

from cloche.network.pipes import Pipe, Wrapped

_HANDSHAKE_DEADLINE = 60
_RECORD = 16 << 10


class TlsPipe(Wrapped):
    def __init__(self, inner: Pipe, context: ssl.SSLContext, server_name: str | None) -> None:
        super().__init__(inner)
        self._in, self._out = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._in, self._out, not server_name, server_name)
        self._is_over = False

    @classmethod
    async def start(cls, inner: Pipe, context: ssl.SSLContext, name: str | None = None) -> TlsPipe:
        """As the client, if there is a server's name to verify."""
        pipe = cls(inner, context, name)
        try:
            with anyio.fail_after(_HANDSHAKE_DEADLINE):
                await pipe._shake_hands()
        except TimeoutError:
            raise ConnectionError(f"TLS did not start in {_HANDSHAKE_DEADLINE} s") from None
        return pipe

    @property
    def is_http2(self) -> bool:
        return self._tls.selected_alpn_protocol() == "h2"

    async def _shake_hands(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
                return await self._flush()
            except ssl.SSLWantReadError:
                await self._flush()
                await self._fill()

    async def _fill(self) -> None:
        self._in.write(data) if (data := await self.inner.read()) else self._in.write_eof()

    async def _flush(self) -> None:
        if data := self._out.read():
            await self.inner.write(data)

    async def read(self) -> bytes:
        """An end without TLS's own mark counts as one: HTTP's framing tells if it came early."""
        pieces: list[bytes] = []
        while True:
            try:
                while not self._is_over:
                    pieces.append(piece := self._tls.read(_RECORD))
                    self._is_over = not piece
            except (ssl.SSLZeroReturnError, ssl.SSLEOFError):
                self._is_over = True
            except ssl.SSLWantReadError:
                # Answers to key updates wait for the next write.
                if self._out.pending > _RECORD * 4:
                    raise ConnectionError("TLS asks too much and reads nothing") from None
            if pieces or self._is_over:
                return b"".join(pieces)
            await self._fill()

    async def write(self, data: bytes) -> None:
        self._tls.write(data)
        await self._flush()

    async def end(self) -> None:
        with contextlib.suppress(ssl.SSLError):
            self._tls.unwrap()
        await self._flush()
        await self.inner.end()
