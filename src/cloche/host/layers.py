"""A guest's changed files, to and from a compressed file. The host never parses what is in it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

import zstandard

from cloche.errors import GuestError
from cloche.host import files
from cloche.host.guest import Guest

_DEADLINE = 3600


async def export_layer(guest: Guest, path: Path, disk_mib: int) -> None:
    try:
        await asyncio.wait_for(_export(guest, path, disk_mib), _DEADLINE)
    except asyncio.TimeoutError:
        raise GuestError(f"the sandbox did not hand over its files in {_DEADLINE} s") from None


async def _export(guest: Guest, path: Path, disk_mib: int) -> None:
    # The archive's headers take no room on the guest's disk. Holes take next to none here.
    most = (2 * disk_mib + 1024) << 20
    pieces = files.receive(guest.channel, "export_layer")
    with path.open("wb") as file, zstandard.ZstdCompressor(level=1).stream_writer(file) as writer:
        async with contextlib.aclosing(pieces):
            async for piece in pieces:
                await asyncio.to_thread(writer.write, piece)
                if file.tell() > most:
                    raise GuestError("the sandbox sent far more files than its disk holds")


async def apply_layer(guest: Guest, path: Path) -> None:
    async def pieces() -> AsyncIterator[bytes]:
        while piece := await asyncio.to_thread(reader.read, 1 << 20):
            yield piece

    with path.open("rb") as file, zstandard.ZstdDecompressor().stream_reader(file) as reader:
        await files.send(guest.channel, "apply_layer", pieces())
