"""Reads a tar archive that a stranger made, compressed or not, as a list of members."""

from __future__ import annotations

import bz2
import contextlib
import gzip
import hashlib
import io
import lzma
import math
import secrets
import shutil
import stat
import tarfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import zstandard

from cloche.archives import BoundedInfo
from cloche.errors import BadImageError, DiskFullError, LimitError
from cloche.images.files.tree import MAX_DEPTH, MAX_FILES, Extent, Node
from cloche.system.threads import stop_if_abandoned
from cloche.wire.layers import DELETED, KEPT_ATTRIBUTES, REPLACED, XATTR

_PIECE, _SPARE_DISK, _CHECKED_EVERY = 1 << 20, 256 << 20, 32 << 20
_MAX_TEXT_BYTES, _TEXT_COST, _MAX_TARGET = 512 << 20, 60, 4095
_ZEROS = bytes(_PIECE)
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"\x28\xb5\x2f\xfd": lambda raw: zstandard.ZstdDecompressor().stream_reader(
        raw, read_across_frames=True
    ),
    b"\xfd7zXZ\0": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_DAMAGE = (tarfile.TarError, EOFError, ValueError, OverflowError, RecursionError)
_KINDS = {
    tarfile.DIRTYPE: stat.S_IFDIR,
    tarfile.SYMTYPE: stat.S_IFLNK,
    tarfile.FIFOTYPE: stat.S_IFIFO,
}
# These are notes of the tool that made the layer.
_DROPPED_ATTRIBUTES = ("user.overlay.", "user.fuseoverlayfs.", "user.containers.", "user.ostree")


class NoArchiveError(BadImageError):
    """Not even its first member can be read."""


@dataclass(frozen=True, slots=True)
class Member:
    """With no node it is a hard `link`, a deletion, or of a kind that images don't keep."""

    parts: list[str]
    node: Node | None
    link: str | None
    mark: str | None


class Allowance:
    """What one job may still unpack, and the folder that it may use for that."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self.folder, self.most_bytes = folder, most_bytes
        self._bytes = self._unchecked = 0

    def new_path(self) -> Path:
        return self.folder / secrets.token_hex(8)

    def check(self, count: int) -> None:
        if count > self.most_bytes:
            raise LimitError(
                f"the image holds more than {self.most_bytes / 2**30:g} GiB",
                "Make it smaller, or raise images.max_gib in config.toml.",
            )

    def foresee(self, count: int) -> None:
        self.check(self._bytes + count)

    def spend(self, count: int) -> None:
        self.foresee(count)
        self._bytes += count
        self.leave_room(count)

    def leave_room(self, count: int) -> None:
        """Running sandboxes need the same disk."""
        self._unchecked += count
        if self._unchecked >= _CHECKED_EVERY:
            self._unchecked = 0
            if shutil.disk_usage(self.folder).free < _SPARE_DISK + count:
                raise DiskFullError("the host's disk has no room for the image")


class _Window(io.RawIOBase):
    def __init__(self, extent: Extent, on_progress: Callable[[float], None]) -> None:
        self._extent, self._on_progress = extent, on_progress
        self._file, self._place = extent.path.open("rb"), 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        self._file.seek(self._extent.offset + self._place)
        data = self._file.read(max(min(size, self._extent.size - self._place), 0))
        self._place += len(data)
        self._on_progress(min(self._place / (self._extent.size or 1), 1))
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        self._place = min(offset, self._extent.size)
        return self._place

    def tell(self) -> int:
        return self._place

    def close(self) -> None:
        self._file.close()


class _Spool:
    """Decompresses into a file as far as it is read, so a header can be refused before its data."""

    def __init__(self, source: Any, file: IO[bytes], allowance: Allowance) -> None:
        self._source, self._file, self._allowance = source, file, allowance
        self._place = self.size = 0

    def extend_to(self, size: float) -> None:
        while self.size < size:
            stop_if_abandoned()
            try:
                piece = self._source.read(_PIECE)
            except (OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
                raise tarfile.ReadError(str(error)) from None
            if not piece:
                break
            self._allowance.spend(len(piece))
            self._file.seek(self.size)
            self.size += len(piece)
            self._file.truncate(self.size) if piece == _ZEROS else self._file.write(piece)

    def read(self, size: int) -> bytes:
        self.extend_to(self._place + size)
        self._file.seek(self._place)
        self._place += len(data := self._file.read(size))
        return data

    def seek(self, offset: int) -> None:
        self._place = offset

    def tell(self) -> int:
        return self._place


def read_archive(
    extent: Extent,
    allowance: Allowance,
    what: str,
    on_progress: Callable[[float], None] = lambda done: None,
) -> tuple[list[Member], Extent]:
    """Also gives the archive as it is without its compression. `what` names it in errors."""
    members: list[Member] = []
    with contextlib.ExitStack() as stack:
        source: Any = stack.enter_context(_Window(extent, on_progress))
        start, plain, spool = source.read(10), extent, None
        source.seek(0)
        for magic, decompressor in _DECOMPRESSORS.items():
            if start.startswith(magic):
                plain = Extent(allowance.new_path(), 0, 0)
                file = stack.enter_context(plain.path.open("w+b"))
                source = spool = _Spool(decompressor(source), file, allowance)
        try:
            for member in _members(source, plain, what):
                members.append(member)
                if spool and member.node:
                    allowance.foresee(source.tell() + member.node.size - spool.size)
            if spool:
                spool.extend_to(math.inf)
        except _DAMAGE as error:
            kind = BadImageError if members else NoArchiveError
            raise kind(f"{what} is not a whole tar archive: {error}") from None
    return members, Extent.whole(plain.path) if spool else extent


def _members(source: Any, plain: Extent, what: str) -> Iterator[Member]:
    if not source.read(1):
        return
    source.seek(0)
    tar = tarfile.TarFile(fileobj=cast(IO[bytes], source), tarinfo=BoundedInfo, encoding="utf-8")
    count = text_bytes = 0
    while info := tar.next():
        stop_if_abandoned()
        tar.members.clear()  # type: ignore[attr-defined]
        tar.pax_headers = {}
        count += 1
        member = _member(info, plain, what)
        pairs = (member.node.attributes or {}).items() if member.node else ()
        texts = (*member.parts, info.linkname, *(text for pair in pairs for text in pair))
        text_bytes += sum(len(each) + _TEXT_COST for each in texts)
        if count > MAX_FILES or text_bytes > _MAX_TEXT_BYTES:
            raise LimitError(f"{what} has over {MAX_FILES} files, or 512 MiB of names for them")
        yield member
        # Some tools leave out the padding after the last file.
        if info.size and not _reaches(source, tar.offset):
            if _reaches(source, info.offset_data + info.size):
                return
            raise tarfile.ReadError("it is cut short")
    # tarfile takes a damaged header for the end.
    source.seek(tar.offset)
    if source.read(tarfile.BLOCKSIZE).strip(b"\0"):
        raise tarfile.ReadError("a header is damaged")


def _reaches(source: Any, size: int) -> bool:
    source.seek(size - 1)
    return bool(source.read(1))


def _member(info: tarfile.TarInfo, plain: Extent, what: str) -> Member:
    link, headers = info.linkname if info.islnk() else None, info.pax_headers
    for name in (info.name, link or ""):
        if len(name) > _MAX_TARGET or name.count("/") > 2 * MAX_DEPTH:
            raise BadImageError(f"{what} holds {name[:200]!r}, which is too long or too deep")
        if ".." in name.split("/"):
            raise BadImageError(f"{what} holds {name[:200]!r}, which leads out of the image")
    is_odd = info.size < 0 or info.issparse() or "\0" in info.name + info.linkname
    is_odd |= info.issym() and not 0 < len(info.linkname.encode(errors="replace")) <= _MAX_TARGET
    if is_odd or not (0 <= info.uid < 2**32 - 1 and 0 <= info.gid < 2**32 - 1):
        raise ValueError(f"the header of {info.name[:200]!r} is not valid")
    parts = [part for part in info.name.split("/") if part not in ("", ".")]
    mark = next((each for each in (DELETED, REPLACED) if each in headers), None)
    if not (kind := stat.S_IFREG if info.isreg() else _KINDS.get(info.type)):
        return Member(parts, None, link, mark)
    modified = int(min(max(info.mtime, 0), 2**33))
    node = Node(kind, stat.S_IMODE(info.mode & 0o7777), info.uid, info.gid, modified)
    if info.isreg():
        node.content = Extent(plain.path, plain.offset + info.offset_data, info.size)
    elif info.issym():
        node.target = info.linkname
    found = {key.removeprefix(XATTR): headers[key] for key in headers if key.startswith(XATTR)}
    kept = (k for k in found if k.startswith(KEPT_ATTRIBUTES) and "\0" not in k)
    node.attributes = {k: found[k] for k in kept if not k.startswith(_DROPPED_ATTRIBUTES)} or None
    return Member(parts, node, None, mark)


def digest_of(extent: Extent) -> str:
    digest = hashlib.sha256()
    for piece in extent.pieces():
        digest.update(piece)
    return f"sha256:{digest.hexdigest()}"
