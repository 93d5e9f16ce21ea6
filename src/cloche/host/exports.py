"""A snapshot as one file, for another installation. docs/formats.md has the format."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterator
from pathlib import Path

import zstandard
from pydantic import BaseModel, Field

from cloche.host.layers import runs_in
from cloche.host.saves import Manifest, is_of_memory
from cloche.system import packs, sparse
from cloche.system.storage import dump_record

MAGIC, VERSION, END_MARK = b"CLOCHE-SNAPSHOT\n", 1, b"\nTHE-END"
IMAGE = "image"
COUNT, RUN = struct.Struct("!I"), struct.Struct("!BQ")
END, DATA, ZEROS = range(3)


class Header(BaseModel):
    """`image` is the name that its image had. `parts` follow in this order."""

    manifest: Manifest
    image: str = Field(pattern=r"^[ -~]{1,4096}$")
    parts: list[str] = Field(max_length=100_000)

    @classmethod
    def of(cls, manifest: Manifest, image: str, memory: bool) -> Header:
        stored = (name for name in manifest.checksums if memory or not is_of_memory(name))
        parts = (name.partition(packs.SUFFIX)[0].removesuffix(".zst") for name in stored)
        about = manifest.model_copy(update={"checksums": {}, "memory": memory and manifest.memory})
        return cls(manifest=about, image=image, parts=[IMAGE, *dict.fromkeys(parts)])


def pieces(header: Header, folder: Path, image: Path) -> Iterator[bytes]:
    digest = hashlib.sha256(start := MAGIC + COUNT.pack(VERSION))
    compressor = zstandard.ZstdCompressor(level=3).compressobj()
    yield start
    for piece in _body(header, folder, image):
        digest.update(compressed := compressor.compress(piece))
        yield compressed
    digest.update(compressed := compressor.flush())
    yield compressed + digest.digest() + END_MARK


def _body(header: Header, folder: Path, image: Path) -> Iterator[bytes]:
    text = dump_record(header).encode()
    yield COUNT.pack(len(text)) + text
    for name in header.parts:
        for run in sparse.runs_of(image) if name == IMAGE else runs_in(folder / name):
            yield RUN.pack(ZEROS, run) if isinstance(run, int) else RUN.pack(DATA, len(run)) + run
        yield RUN.pack(END, 0)
