"""Folders as tar streams: uploads, downloads, and the layer that a snapshot's files are kept in.

A layer is a pax archive of all that differs from the image. docs/snapshots.md has its format.
"""

from __future__ import annotations

import io
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator
from functools import partial

from cloche.guest import files
from cloche.guest.accounts import Account, find
from cloche.guest.link import Stream
from cloche.guest.refusal import Refusal
from cloche.wire import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cloche.guest.link import Message

_DELETED, _REPLACED, _XATTR = "CLOCHE.deleted", "CLOCHE.replaced", "SCHILY.xattr."
_TYPES = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFIFO: tarfile.FIFOTYPE,
}


class _Pipe(io.RawIOBase):
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(self._stream.receive())
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count

    def write(self, data: Any) -> int:
        self._stream.send(piece := bytes(data[: frames.CHUNK]))
        return len(piece)


def pack(stream: Stream, request: Message) -> Message:
    _, path = files.target(request)
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return pack_tree(stream, fd, as_layer=False)
    finally:
        os.close(fd)


def pack_tree(stream: Stream, root: int, *, as_layer: bool) -> Message:
    out = io.BufferedWriter(_Pipe(stream), frames.CHUNK)
    first_names: dict[tuple[int, int], str] = {}
    for name, status in _walk(root):
        info = tarfile.TarInfo(name)
        info.mode, info.mtime = stat.S_IMODE(status.st_mode), status.st_mtime
        info.uid, info.gid = status.st_uid, status.st_gid
        if as_layer and stat.S_ISCHR(status.st_mode) and status.st_rdev == 0:
            info.pax_headers = {_DELETED: "1"}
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
            _pack_opened(out, root, info, as_layer)
            continue
        out.write(info.tobuf(tarfile.PAX_FORMAT))
    out.write(bytes(2 * tarfile.BLOCKSIZE))
    out.flush()
    return {}


def _walk(root: int) -> Iterator[tuple[str, os.stat_result]]:
    pending = ["."]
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
        yield name, status


def _pack_opened(out: io.BufferedIOBase, root: int, info: tarfile.TarInfo, as_layer: bool) -> None:
    fd = os.open(info.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=root)
    try:
        marks = {}
        for key in os.listxattr(fd) if as_layer else ():
            if key == "trusted.overlay.opaque":
                marks[_REPLACED] = "1"
            elif key.startswith("user."):
                marks[_XATTR + key] = os.fsdecode(os.getxattr(fd, key))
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


def unpack(stream: Stream, request: Message) -> Message:
    account, path = files.target(request)
    files.make_folders(path, account)
    _unpack_tree(stream, os.path.realpath(path), account, as_layer=False)
    return files.entry(path)


def apply_layer(stream: Stream, request: Message) -> Message:
    _unpack_tree(stream, "/", find("root"), as_layer=True)
    return {}


def _unpack_tree(stream: Stream, root: str, account: Account, *, as_layer: bool) -> None:
    folders = []
    source = io.BufferedReader(_Pipe(stream), frames.CHUNK)
    try:
        with tarfile.open(fileobj=source, mode="r|*", bufsize=32 << 10) as tar:
            while info := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]
                path = _inside(root, info.name)
                if path == root and not as_layer:
                    continue
                if not as_layer:
                    info.uid, info.gid = account.uid, account.gid
                    files.make_folders(os.path.dirname(path), account)
                elif _clear_the_way(path, info):
                    continue
                _create(tar, info, root, path, as_layer)
                if info.isdir():
                    folders.append((path, info.mtime))
    except tarfile.TarError as error:
        raise Refusal("invalid_argument", f"not a whole tar archive: {error}") from None
    while source.read(frames.CHUNK):
        pass
    for path, modified in folders:
        os.utime(path, (modified, modified))


def _inside(root: str, name: str) -> str:
    if ".." in name.split("/"):
        raise Refusal("invalid_argument", f"the archive's {name!r} leads out of its folder")
    return os.path.normpath(f"{root.rstrip('/')}/{name.lstrip('/')}")


def _clear_the_way(path: str, info: tarfile.TarInfo) -> bool:
    """Remove what the image has at a path that a layer deletes or replaces. True if deleted."""
    if os.path.isdir(path) and not os.path.islink(path):
        if not info.isdir() or _REPLACED in info.pax_headers:
            shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
    return _DELETED in info.pax_headers


def _create(
    tar: tarfile.TarFile, info: tarfile.TarInfo, root: str, path: str, as_layer: bool
) -> None:
    if info.isreg() and (content := tar.extractfile(info)):
        # gVisor can't say where a file's holes are, and the disk may have no room to fill them.
        take, owner = partial(content.read, frames.CHUNK), (info.uid, info.gid)
        files.replace_file(path, take, owner, info.mode, info.mtime, with_holes=as_layer)
    elif info.isdir():
        if not os.path.isdir(path):
            os.mkdir(path)
        os.chown(path, info.uid, info.gid)
        os.chmod(path, info.mode)
    elif info.issym() or info.islnk() or info.isfifo():
        if os.path.lexists(path):
            os.unlink(path)
        if info.islnk():
            os.link(_inside(root, info.linkname), path, follow_symlinks=False)
            # gVisor's overlay gives the file to whoever links it.
            os.lchown(path, info.uid, info.gid)
            if not os.path.islink(path):
                os.chmod(path, info.mode)
            return
        os.symlink(info.linkname, path) if info.issym() else os.mkfifo(path, info.mode)
        os.lchown(path, info.uid, info.gid)
        os.utime(path, (info.mtime, info.mtime), follow_symlinks=False)
    for key, value in info.pax_headers.items():
        if key.startswith(_XATTR + "user."):
            os.setxattr(path, key.removeprefix(_XATTR), os.fsencode(value))
