"""Streams in which a number stands for that many zeros, so that holes cost nothing to pass on."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from cloche.system.storage import data_ranges
from cloche.system.threads import stop_if_abandoned

Run = bytes | int
PIECE = 1 << 20
_ZEROS = bytes(PIECE)


def runs_of(path: Path) -> Iterator[Run]:
    """Zeros are found a whole, aligned piece at a time, wherever the file has its holes."""
    with path.open("rb", buffering=0) as file:
        size, done = os.fstat(fd := file.fileno()).st_size, 0
        for start, end in data_ranges(fd, 0, size):
            for offset in range(max(start - start % PIECE, done), end, PIECE):
                stop_if_abandoned()
                if offset > done:
                    yield offset - done
                yield len(piece) if is_zeros(piece := os.pread(fd, PIECE, offset)) else piece
                done = offset + len(piece)
        if size > done:
            yield size - done


def is_zeros(data: bytes) -> bool:
    return _ZEROS.startswith(data)


def write_runs(runs: Iterable[Run], path: Path) -> None:
    with path.open("xb") as file:
        for run in runs:
            stop_if_abandoned()
            file.seek(run, os.SEEK_CUR) if isinstance(run, int) else file.write(run)
        file.truncate()


def spelt_out(runs: Iterable[Run]) -> Iterator[bytes]:
    for run in runs:
        if isinstance(run, int):
            yield from (_ZEROS[: run - start] for start in range(0, run, PIECE))
        else:
            yield run
