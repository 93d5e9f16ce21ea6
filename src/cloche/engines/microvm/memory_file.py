"""Turns QEMU's saved state into a file that clones can map.

With `mapped-ram`, QEMU puts each page at its own offset, and marks in a bitmap those that a restore
must read. With the bitmap of the guest's memory cleared, a restore reads none, and loads the
devices alone. The format is in QEMU's docs/devel/migration/mapped-ram.rst.
"""

from __future__ import annotations

import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path

from cloche.engines.microvm.hardware import RAM
from cloche.errors import EngineError
from cloche.system.storage import data_ranges

# QEMU truncates the file to here. Truncated to nothing, ext4 would write it out when it is closed,
# with the guest still stopped.
START = 4096
_HEADER = struct.Struct("!IQQQ")
_SEARCHED = 4096
_ZEROS = bytes(1 << 20)


@dataclass(frozen=True)
class Layout:
    page_bytes: int
    bitmap: int
    pages: int


def read_layout(fd: int, ram_bytes: int) -> Layout:
    """The largest block of memory comes first."""
    start = os.pread(fd, _SEARCHED, START)
    mark = bytes([len(RAM)]) + RAM.encode() + ram_bytes.to_bytes(8, "big")
    header = start.partition(mark)[2][: _HEADER.size]
    if start.startswith(b"QEVM") and len(header) == _HEADER.size:
        version, page_bytes, bitmap, pages = _HEADER.unpack(header)
        if (
            version == 1
            and page_bytes in (1 << 10, 1 << 12, 1 << 14, 1 << 16)
            and bitmap + ram_bytes // page_bytes // 8 <= pages <= os.fstat(fd).st_size - ram_bytes
        ):
            return Layout(page_bytes, bitmap, pages)
    raise EngineError("the saved memory is damaged, or in a form that is not known")


def make_mappable(path: Path, ram_bytes: int) -> None:
    with path.open("r+b", buffering=0) as file:
        fd, layout = file.fileno(), read_layout(file.fileno(), ram_bytes)
        size, count = layout.page_bytes, ram_bytes // layout.page_bytes
        bitmap = os.pread(fd, count // 8, layout.bitmap)
        saved = format(int.from_bytes(bitmap, "little"), f"0{count}b")[::-1]
        # A page that was written and then became zeros is only unmarked. Its old bytes remain.
        for start, end in list(data_ranges(fd, layout.pages, layout.pages + ram_bytes)):
            first, last = (start - layout.pages) // size, -((layout.pages - end) // size)
            for run in re.compile("0+").finditer(saved, first, last):
                _zero(fd, layout.pages + run.start() * size, layout.pages + run.end() * size)
        _zero(fd, layout.bitmap, layout.bitmap + len(bitmap))


def _zero(fd: int, start: int, end: int) -> None:
    while start < end:
        start += os.pwrite(fd, memoryview(_ZEROS)[: end - start], start)
