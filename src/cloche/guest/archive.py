"""Folders as tar streams: uploads, downloads, and the layer that a snapshot's files are kept in.

A layer is a pax archive of all that differs from the image. docs/snapshots.md has its format.
"""

from __future__ import annotations

import errno
import io
import os
import shutil
import stat
import tarfile
from collections.abc import Callable, Iterator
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
    from cloche.guest.root import Changes

_DELETED, _REPLACED, _XATTR = "CLOCHE.deleted", "CLOCHE.replaced", "SCHILY.xattr."
_TYPES = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFIFO: tarfile.FIFOTYPE,
}
_DEVICES = {stat.S_IFCHR: tarfile.CHRTYPE, stat.S_IFBLK: tarfile.BLKTYPE}
_KEPT_ATTRIBUTES = ("user.", "security.capability", "system.posix_acl_")
# What is packed: a user's folder, the root's upper layer, or a folder straight on the disk, whose
# whiteouts and attributes belong to overlays that the user made.
_FOLDER, _UPPER, _DIRECT = range(3)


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
        return _pack_trees(stream, [(fd, ".", _FOLDER)])
    finally:
        os.close(fd)


def export_layer(stream: Stream, changes: Changes) -> Message:
    direct = [(changes.direct, name, _DIRECT) for name in changes.direct_names]
    return _pack_trees(stream, [(changes.upper, ".", _UPPER), *direct])


def _pack_trees(stream: Stream, trees: list[tuple[int, str, int]]) -> Message:
    out = io.BufferedWriter(_Pipe(stream), frames.CHUNK)
    for tree in trees:
        _pack_tree(out, *tree)
    out.write(bytes(2 * tarfile.BLOCKSIZE))
    out.flush()
    return {}


def _pack_tree(out: io.BufferedIOBase, root: int, top: str, form: int) -> None:
    first_names: dict[tuple[int, int], str] = {}
    for name, status in _walk(root, top):
        info = tarfile.TarInfo(name)
        info.mode, info.mtime = stat.S_IMODE(status.st_mode), status.st_mtime
        info.uid, info.gid = status.st_uid, status.st_gid
        if form == _UPPER and stat.S_ISCHR(status.st_mode) and status.st_rdev == 0:
            info.pax_headers = {_DELETED: "1"}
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


def _walk(root: int, top: str) -> Iterator[tuple[str, os.stat_result]]:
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
        yield name, status


def _pack_opened(out: io.BufferedIOBase, root: int, info: tarfile.TarInfo, form: int) -> None:
    fd = os.open(info.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=root)
    try:
        marks = {}
        for key in os.listxattr(fd) if form != _FOLDER else ():
            if form == _UPPER and key == "trusted.overlay.opaque":
                marks[_REPLACED] = "1"
            elif form == _DIRECT or key.startswith(_KEPT_ATTRIBUTES):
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
    elif as_layer:
        kind = stat.S_IFCHR if info.ischr() else stat.S_IFBLK
        _if_possible(os.mknod, path, kind, os.makedev(info.devmajor, info.devminor))
        if os.path.exists(path):
            os.chown(path, info.uid, info.gid)
            os.chmod(path, info.mode)
    for key, value in info.pax_headers.items():
        if key.startswith(_XATTR + "user."):
            os.setxattr(path, key.removeprefix(_XATTR), os.fsencode(value))
        elif as_layer and key.startswith(_XATTR):
            _if_possible(os.setxattr, path, key.removeprefix(_XATTR), os.fsencode(value))


def _if_possible(call: Callable[..., None], *arguments: object) -> None:
    """gVisor has few kinds of device and attribute. The files are of use without them."""
    try:
        call(*arguments)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.EINVAL):
            raise
