"""Inflates a request's body as it arrives, in pieces of a bounded size."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import AsyncIterable, AsyncIterator

from cloche.errors import InvalidArgumentError

_PIECE = 256 << 10


async def gunzipped(data: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    inflater = zlib.decompressobj(31)
    try:
        async for rest in data:
            while rest:
                if inflater.eof:
                    inflater = zlib.decompressobj(31)
                yield inflater.decompress(rest, _PIECE)
                rest = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
                await asyncio.sleep(0)
        yield inflater.flush()
    except zlib.error as error:
        raise InvalidArgumentError(f"the body is not gzip: {error}") from None
    if not inflater.eof:
        raise InvalidArgumentError("the gzipped body ends early")
