"""A guest's changed files and its volumes, as archives: out of a guest, and into another."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial
from pathlib import Path

import zstandard

from cloche.errors import GuestError
from cloche.host import files
from cloche.host.guest import Guest
from cloche.host.makeup import Makeup
from cloche.system import packs, sparse
from cloche.system.threads import batches, in_saving_thread

LAYER = "files.tar"
_DEADLINE, _BATCH = 3600, 2 << 20


def volume_part(number: int) -> str:
    return f"volumes/{number}.tar"


def packed(part: Path) -> Path:
    return part.with_name(part.name + packs.SUFFIX)


def runs_in(part: Path) -> Iterator[sparse.Run]:
    """Whichever way it is stored. The first format had the layer under Zstandard alone."""
    if packed(part).exists():
        yield from packs.read_packed(packed(part))
    elif part.exists():
        yield from sparse.runs_of(part)
    else:
        with zstandard.open(f"{part}.zst", "rb") as reader:
            yield from iter(partial(reader.read, sparse.PIECE), b"")


async def export_files(guest: Guest, makeup: Makeup, folder: Path, earlier: Sequence[Path]) -> None:
    """Kills the guest's processes first, so that its files stand still."""

    async def export(part: str, size_mib: int, op: str, **arguments: object) -> None:
        pieces = files.receive(guest.channel, op, **arguments)
        async with contextlib.aclosing(pieces):
            await _store(pieces, folder / part, [each / part for each in earlier], size_mib)

    async def export_all() -> None:
        await guest.channel.call("kill_all")
        await export(LAYER, makeup.size.disk_mib, "export_layer")
        for number, mount in makeup.volumes().items():
            await export(volume_part(number), mount.size_mib or 0, "export_volume", number=number)

    try:
        await asyncio.wait_for(export_all(), _DEADLINE)
    except asyncio.TimeoutError:
        raise GuestError(f"the sandbox did not hand over its files in {_DEADLINE} s") from None


async def _store(
    pieces: AsyncIterator[bytes], part: Path, earlier: Sequence[Path], size_mib: int
) -> None:
    # The archive's headers take no room on the guest's disk. Holes take next to none here.
    most, batch = (2 * size_mib + 1024) << 20, bytearray()
    writer = await in_saving_thread(lambda: packs.PackWriter(packed(part), [*map(packed, earlier)]))
    with contextlib.closing(writer):
        async for piece in pieces:
            batch += piece
            if len(batch) >= _BATCH:
                await in_saving_thread(partial(writer.write, bytes(batch)))
                batch.clear()
                if writer.weight > most:
                    raise GuestError("the sandbox sent far more files than its disk holds")
        await in_saving_thread(partial(writer.write, bytes(batch)))
        await in_saving_thread(writer.finish)


async def send_part(guest: Guest, part: Path, op: str, **arguments: object) -> None:
    async with contextlib.aclosing(batches(sparse.spelt_out(runs_in(part)))) as pieces:
        await guest.channel.in_time(files.send(guest.channel, op, pieces, **arguments), _DEADLINE)
