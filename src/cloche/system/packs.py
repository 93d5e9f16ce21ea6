"""A large file, stored so that it shares all that it can with earlier versions of itself.

It is a folder with an index and packs of compressed chunks. A pack that an earlier version has is
a hard link, so each folder is whole by itself, and the file system frees a pack when the last
folder that needs it goes. docs/formats.md has the layout.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import zstandard

from cloche.system.checksums import PLAIN, remembered
from cloche.system.chunking import Chunker
from cloche.system.sparse import Run, is_zeros
from cloche.system.threads import stop_if_abandoned

SUFFIX = ".packed"
_INDEX, _PACK_BYTES = "index", 16 << 20
_SMALL, _MOST_SMALL = 1 << 20, 16
_COUNT, _ENTRY = struct.Struct("!I"), struct.Struct("!20sIIIQ")
_NO_PACK = 2**32 - 1


class _Place(NamedTuple):
    pack: str
    offset: int
    length: int


def _index_of(folder: Path) -> Iterator[tuple[bytes, _Place | None, int]]:
    """Each chunk's digest, place and size. A run of zeros has no place."""
    with (folder / _INDEX).open("rb") as file:
        names = [file.read(32).hex() for _ in range(*_COUNT.unpack(file.read(_COUNT.size)))]
        while raw := file.read(_ENTRY.size):
            digest, pack, offset, length, size = _ENTRY.unpack(raw)
            yield digest, None if pack == _NO_PACK else _Place(names[pack], offset, length), size


def _stored_at(folder: Path, place: _Place) -> bytes:
    fd = os.open(folder / place.pack, os.O_RDONLY)
    try:
        return os.pread(fd, place.length, place.offset)
    finally:
        os.close(fd)


def read_packed(folder: Path) -> Iterator[Run]:
    """Precondition: the folder's files have passed their checksums."""
    decompressor = zstandard.ZstdDecompressor()
    for _, place, size in _index_of(folder):
        stop_if_abandoned()
        yield decompressor.decompress(_stored_at(folder, place)) if place else size


def write_packed(runs: Iterable[Run], folder: Path, earlier: Sequence[Path] = ()) -> None:
    with contextlib.closing(PackWriter(folder, earlier)) as writer:
        for run in runs:
            writer.write(run)
        writer.finish()


class PackWriter:
    """Precondition: the `earlier` folders' indexes have passed their checksums."""

    def __init__(self, folder: Path, earlier: Sequence[Path]) -> None:
        folder.mkdir(parents=True)
        self._folder, self._chunker = folder, Chunker()
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._places: dict[bytes, _Place] = {}
        self._chunks: list[tuple[bytes | None, int]] = []
        self._open: IO[bytes] | None = None
        self._names: dict[str, str] = {}
        self.weight = 0
        """What all that was written would take, with nothing shared."""
        for each in earlier:
            self._borrow(each)

    def _borrow(self, earlier: Path) -> None:
        """A pack's name is its checksum. One that is damaged, or has just gone, is done without."""
        with contextlib.suppress(FileNotFoundError):
            for name in set(os.listdir(earlier)) - {_INDEX, *self._names}:
                with contextlib.suppress(OSError):
                    if remembered(earlier / name, name) == name:
                        os.link(earlier / name, self._folder / name)
                        self._names[name] = name
            for digest, place, _ in _index_of(earlier):
                if place and place.pack in self._names:
                    self._places.setdefault(digest, place)

    def write(self, run: Run) -> None:
        stop_if_abandoned()
        for chunk in self._chunker.finish() if isinstance(run, int) else self._chunker.feed(run):
            self._add(chunk)
        if isinstance(run, int):
            self._add_zeros(run)

    def _add(self, chunk: bytes) -> None:
        if is_zeros(chunk):
            return self._add_zeros(len(chunk))
        if (digest := hashlib.sha256(chunk).digest()[:20]) not in self._places:
            self._store(digest, self._compressor.compress(chunk))
        self.weight += self._places[digest].length + _ENTRY.size
        return self._chunks.append((digest, len(chunk)))

    def _add_zeros(self, count: int) -> None:
        if self._chunks and self._chunks[-1][0] is None:
            count += self._chunks.pop()[1]
        self._chunks.append((None, count))

    def _store(self, digest: bytes, compressed: bytes) -> None:
        self._open = self._open or (self._folder / f"new-{len(self._names)}").open("xb")
        self._places[digest] = _Place(
            Path(self._open.name).name, self._open.tell(), len(compressed)
        )
        self._open.write(compressed)
        if self._open.tell() >= _PACK_BYTES:
            self._seal()

    def _seal(self) -> None:
        if file := self._open:
            self._open = None
            file.close()
            self._names[Path(file.name).name] = name = remembered(Path(file.name), PLAIN)
            Path(file.name).replace(self._folder / name)

    def finish(self) -> None:
        for chunk in self._chunker.finish():
            self._add(chunk)
        self._compact(digests := dict.fromkeys(digest for digest, _ in self._chunks if digest))
        self._seal()
        used = sorted({self._names[self._places[digest].pack] for digest in digests})
        for name in set(self._names.values()).difference(used):
            (self._folder / name).unlink()
        numbers = {name: number for number, name in enumerate(used)}
        with (self._folder / _INDEX).open("xb") as file:
            file.write(_COUNT.pack(len(used)) + bytes.fromhex("".join(used)))
            for digest, size in self._chunks:
                pack, offset, length = self._places[digest] if digest else ("", 0, 0)
                number = numbers[self._names[pack]] if digest else _NO_PACK
                file.write(_ENTRY.pack(digest or b"", number, offset, length, size))

    def _compact(self, digests: Iterable[bytes]) -> None:
        """Copies chunks out of borrowed packs that are mostly dead, or small and many."""
        live: Counter[str] = Counter()
        for pack, _, length in (self._places[digest] for digest in digests):
            live[pack] += length
        sizes = {n: (self._folder / n).stat().st_size for n in live if self._names.get(n) == n}
        small = {name for name, size in sizes.items() if size < _SMALL}
        going = {name for name, size in sizes.items() if live[name] < size / 2}
        going |= small if len(small) > _MOST_SMALL else set()
        for digest in digests:
            if (place := self._places[digest]).pack in going:
                stop_if_abandoned()
                self._store(digest, _stored_at(self._folder, place))

    def close(self) -> None:
        """What a failure leaves is for the caller to remove."""
        with contextlib.suppress(OSError):
            if self._open:
                self._open.close()
