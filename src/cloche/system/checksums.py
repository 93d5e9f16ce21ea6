"""Checksums of stored files, as a snapshot's manifest holds them."""

from __future__ import annotations

import hashlib
import os
import time
from pathlib import Path

from cloche.system.storage import data_ranges, sha256

PLAIN = "0"
"""Like any plain SHA-256."""
_SPARSE = "blocks:"
_BLOCK = 64 << 10
_ZEROS = bytes(_BLOCK)
_MOST_REMEMBERED, _TICK, _OUTLASTS_A_TICK = 200_000, 0.02, 8 << 20
_known: dict[tuple[int, ...], str] = {}


def remembered(path: Path, like: str | None = None) -> str:
    """A file is read through once for each server, whatever its names, and if it changes."""
    status = path.stat()
    stamp = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)
    if (found := _known.get(stamp)) is None or like not in (None, found):
        if len(_known) > _MOST_REMEMBERED:
            _known.clear()
        found = checksum(path, like)
        # Times move in ticks, within which a freed inode can come back with the same stamp.
        if time.time() - status.st_mtime > _TICK or status.st_size > _OUTLASTS_A_TICK:
            _known[stamp] = found
    return found


def checksum(path: Path, like: str | None = None) -> str:
    """Of the kind that `like` is, or else of the kind that is faster for this file."""
    status = path.stat()
    sparse = like.startswith(_SPARSE) if like else status.st_size > status.st_blocks * 512 + _BLOCK
    return _SPARSE + _of_blocks(path) if sparse else sha256(path)


def _of_blocks(path: Path) -> str:
    """SHA-256 of the size, then of each block that is not all zeros after its offset.

    Holes are never read, and it makes no difference where a copy has them.
    """
    with path.open("rb", buffering=0) as file:
        size = os.fstat(fd := file.fileno()).st_size
        digest, done = hashlib.sha256(size.to_bytes(8, "big")), 0
        for start, end in data_ranges(fd, 0, size):
            for offset in range(max(start - start % _BLOCK, done), end, _BLOCK):
                if not _ZEROS.startswith(block := os.pread(fd, _BLOCK, offset)):
                    digest.update(offset.to_bytes(8, "big"))
                    digest.update(block)
                done = offset + _BLOCK
    return digest.hexdigest()
