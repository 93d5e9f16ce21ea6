"""Reads a gzipped tar as it arrives. Nothing here touches the host's files.

tarfile reads only from a blocking file, and the agent's own unpacking keeps an archive's times,
which Vercel's clients leave at zero.
"""

from __future__ import annotations

import tarfile
from collections.abc import AsyncIterable, AsyncIterator

from cloche.api.gunzipping import gunzipped
from cloche.errors import InvalidArgumentError

_PIECE, _MAX_EXTENDED = 256 << 10, 64 << 10
_EXTENDED = (tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME)


def _malformed(why: object) -> InvalidArgumentError:
    return InvalidArgumentError(f"the body is not a whole gzipped tar archive: {why}")


class Archive:
    def __init__(self, source: AsyncIterable[bytes]) -> None:
        self._source = gunzipped(source)
        self._ready, self._left, self._padding = bytearray(), 0, 0

    async def _read(self, size: int) -> bytes:
        while len(self._ready) < size:
            if (piece := await anext(self._source, None)) is None:
                raise _malformed("it ends too soon")
            self._ready += piece
        taken = bytes(self._ready[:size])
        del self._ready[:size]
        return taken

    async def content(self) -> AsyncIterator[bytes]:
        """Of the entry that next() gave last."""
        while size := min(self._left, _PIECE):
            self._left -= size
            yield await self._read(size)

    async def next(self) -> tarfile.TarInfo | None:
        extended: dict[str, str] = {}
        for _ in range(len(_EXTENDED) + 1):
            async for _unread in self.content():
                pass
            await self._read(self._padding)
            if not any(block := await self._read(tarfile.BLOCKSIZE)):
                await self._finish()
                return None
            try:
                info = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
                if info.type not in _EXTENDED:
                    info.name = extended.get("path", info.name)
                    info.size = int(extended.get("size", info.size))
                if info.size < 0 or (info.type in _EXTENDED and info.size > _MAX_EXTENDED):
                    raise ValueError("an entry has an impossible size")
                self._left, self._padding = info.size, -info.size % tarfile.BLOCKSIZE
                if info.type not in _EXTENDED:
                    return info
                extended |= _fields(info, b"".join([each async for each in self.content()]))
            except (tarfile.HeaderError, ValueError) as error:
                raise _malformed(error) from None
        raise _malformed("an entry has too many headers")

    async def _finish(self) -> None:
        """Only gzip's end has the checksum."""
        async for _ in self._source:
            pass


def _fields(info: tarfile.TarInfo, data: bytes) -> dict[str, str]:
    """A pax record is its own length, a space, KEY=VALUE and a newline."""
    if info.type == tarfile.GNUTYPE_LONGNAME:
        return {"path": data.rstrip(b"\0").decode(errors="surrogateescape")}
    fields = {}
    while data:
        digits = data.partition(b" ")[0]
        if not len(digits) + 2 < (length := int(digits)) <= len(data):
            raise ValueError("a pax record has the wrong length")
        key, _, value = (
            data[len(digits) + 1 : length - 1].decode(errors="surrogateescape").partition("=")
        )
        fields[key], data = value, data[length:]
    return fields
