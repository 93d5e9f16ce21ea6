"""Writes a folder, or a layer, as a tar stream."""

from __future__ import annotations

import io
import os
import stat
import tarfile
from collections.abc import Iterable, Iterator

from cloche.guest import files
from cloche.guest.archive import Pipe
from cloche.guest.link import Stream
from cloche.guest.refusal import Refusal
from cloche.wire import frames
from cloche.wire.layers import DELETED, KEPT_ATTRIBUTES, REPLACED, XATTR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message
    from cloche.guest.root import Changes

Entry = tuple[str, os.stat_result, int, int]
"""A name, its status, the descriptor that it is relative to, and what is being packed."""
_TYPES = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFIFO: tarfile.FIFOTYPE,
}
_DEVICES = {stat.S_IFCHR: tarfile.CHRTYPE, stat.S_IFBLK: tarfile.BLKTYPE}
OPAQUE = "trusted.overlay.opaque"
# What is packed: a user's folder, the root's upper layer, or a folder straight on the disk, whose
# whiteouts and attributes belong to overlays that the user made. AGAIN is a folder of the upper
# layer that an earlier layer has already replaced.
_FOLDER, UPPER, _DIRECT, AGAIN = range(4)


def pack(stream: Stream, request: Message) -> Message:
    _, path = files.target(request)
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return pack_entries(stream, _walk(fd, ".", _FOLDER))
    finally:
        os.close(fd)


def export_layer(stream: Stream, changes: Changes) -> Message:
    return pack_entries(stream, all_changes(changes))


def export_folder(stream: Stream, fd: int) -> Message:
    """With all that a layer keeps."""
    return pack_entries(stream, _walk(fd, ".", _DIRECT))


def all_changes(changes: Changes) -> Iterator[Entry]:
    yield from _walk(changes.upper, ".", UPPER)
    for name in changes.direct_names:
        yield from _walk(changes.direct, name, _DIRECT)


def pack_entries(stream: Stream, entries: Iterable[Entry], deleted: Iterable[str] = ()) -> Message:
    out = io.BufferedWriter(Pipe(stream), frames.CHUNK)
    for name in deleted:
        (info := tarfile.TarInfo(name)).pax_headers = {DELETED: "1"}
        out.write(info.tobuf(tarfile.PAX_FORMAT))
    _pack_all(out, entries)
    out.write(bytes(2 * tarfile.BLOCKSIZE))
    out.flush()
    return {}


def _pack_all(out: io.BufferedIOBase, entries: Iterable[Entry]) -> None:
    first_names: dict[tuple[int, int], str] = {}
    for name, status, root, form in entries:
        info = tarfile.TarInfo(name)
        info.mode, info.mtime = stat.S_IMODE(status.st_mode), status.st_mtime
        info.uid, info.gid = status.st_uid, status.st_gid
        if form == UPPER and stat.S_ISCHR(status.st_mode) and status.st_rdev == 0:
            info.pax_headers = {DELETED: "1"}
        elif form != _FOLDER and (kind := _DEVICES.get(stat.S_IFMT(status.st_mode))):
            info.type = kind
            info.devmajor, info.devminor = os.major(status.st_rdev), os.minor(status.st_rdev)
        elif (kind := _TYPES.get(stat.S_IFMT(status.st_mode))) is None:
            continue
        elif kind == tarfile.SYMTYPE:
            info.type, info.linkname = kind, os.readlink(name, dir_fd=root)
        elif kind == tarfile.FIFOTYPE:
            info.type = kind
        elif (
            kind == tarfile.REGTYPE
            and status.st_nlink > 1
            and ((first := first_names.setdefault((status.st_dev, status.st_ino), name)) != name)
        ):
            info.type, info.linkname = tarfile.LNKTYPE, first
        else:
            info.type = kind
            _pack_opened(out, root, info, form)
            continue
        out.write(info.tobuf(tarfile.PAX_FORMAT))


def _walk(root: int, top: str, form: int) -> Iterator[Entry]:
    pending = [top]
    while pending:
        name = pending.pop()
        try:
            status = os.lstat(name, dir_fd=root)
            if stat.S_ISDIR(status.st_mode):
                fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY, dir_fd=root)
                try:
                    pending += sorted((f"{name}/{each}" for each in os.listdir(fd)), reverse=True)
                finally:
                    os.close(fd)
        except FileNotFoundError:
            continue
        yield name, status, root, form


def _pack_opened(out: io.BufferedIOBase, root: int, info: tarfile.TarInfo, form: int) -> None:
    fd = os.open(info.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=root)
    try:
        marks = {}
        for key in os.listxattr(fd) if form != _FOLDER else ():
            if form == UPPER and key == OPAQUE:
                marks[REPLACED] = "1"
            elif form == _DIRECT or key.startswith(KEPT_ATTRIBUTES):
                marks[XATTR + key] = os.fsdecode(os.getxattr(fd, key))
        info.pax_headers = marks
        left = info.size = os.fstat(fd).st_size if info.isreg() else 0
        out.write(info.tobuf(tarfile.PAX_FORMAT))
        while left:
            if not (data := os.read(fd, min(left, frames.CHUNK))):
                raise Refusal("file_error", f"{info.name} shrank while it was read")
            left -= out.write(data)
        out.write(bytes(-info.size % tarfile.BLOCKSIZE))
    finally:
        os.close(fd)
