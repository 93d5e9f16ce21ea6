"""Reads a tar stream into a folder, or lays a layer over the root."""

from __future__ import annotations

import errno
import io
import os
import shutil
import stat
import tarfile
from collections.abc import Callable
from functools import partial

from cloche.guest import files
from cloche.guest.accounts import Account, find
from cloche.guest.archive import SANDBOXS_OWN, Pipe
from cloche.guest.link import Stream
from cloche.guest.refusal import Refusal
from cloche.wire import frames
from cloche.wire.layers import DELETED, REPLACED, XATTR

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message


def unpack(stream: Stream, request: Message) -> Message:
    account, path = files.target(request)
    files.make_folders(path, account)
    _unpack_tree(stream, os.path.realpath(path), account, as_layer=False)
    return files.entry(path)


def apply_layer(stream: Stream, request: Message) -> Message:
    _unpack_tree(stream, "/", find("root"), as_layer=True)
    return {}


def apply_step(stream: Stream, request: Message) -> Message:
    """A build's layer, which may hold a whole root."""
    _unpack_tree(stream, "/", find("root"), as_layer=True, spared=SANDBOXS_OWN)
    return {}


def stage(stream: Stream, request: Message) -> Message:
    """As unpack does, but with the archive's own owners."""
    os.makedirs(request["path"], exist_ok=True)
    _unpack_tree(stream, request["path"], find("root"), as_layer=True)
    return {}


def _unpack_tree(
    stream: Stream, root: str, account: Account, *, as_layer: bool, spared: tuple[str, ...] = ()
) -> None:
    folders = []
    source = io.BufferedReader(Pipe(stream), frames.CHUNK)
    try:
        with tarfile.open(fileobj=source, mode="r|*", bufsize=32 << 10) as tar:
            while info := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]
                path = _inside(root, info.name)
                if (path == root and not as_layer) or f"{path}/".startswith(spared):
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
        if not info.isdir() or REPLACED in info.pax_headers:
            shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
    return DELETED in info.pax_headers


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
        if key.startswith(XATTR + "user."):
            os.setxattr(path, key.removeprefix(XATTR), os.fsencode(value))
        elif as_layer and key.startswith(XATTR):
            _if_possible(os.setxattr, path, key.removeprefix(XATTR), os.fsencode(value))


def _if_possible(call: Callable[..., None], *arguments: object) -> None:
    """gVisor has few kinds of device and attribute. The files are of use without them."""
    try:
        call(*arguments)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.EINVAL):
            raise
