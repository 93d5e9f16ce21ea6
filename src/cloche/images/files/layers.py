"""Lays archives over a tree, and writes entries of a tree as an archive."""

from __future__ import annotations

import stat
import tarfile
from collections.abc import Iterable, Iterator, Sequence

from cloche.errors import BadImageError
from cloche.images.files.tree import Entry, Tree
from cloche.images.files.unpacking import Member
from cloche.system.threads import stop_if_abandoned
from cloche.wire.layers import DELETED, REPLACED, XATTR

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_TYPES = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFIFO: tarfile.FIFOTYPE,
}


def apply_oci(tree: Tree, members: Sequence[Member]) -> None:
    """A whiteout hides only what lower layers have, wherever it stands in its own."""
    files = []
    for member in members:
        if not any(part.startswith(_WHITEOUT) for part in member.parts):
            files.append(member)
        elif (name := member.parts[-1]) != _OPAQUE:
            tree.remove([*member.parts[:-1], name.removeprefix(_WHITEOUT)])
        elif above := tree.at(member.parts[:-1]):
            above.children = {}
    apply(tree, files)


def apply(tree: Tree, members: Iterable[Member]) -> Tree:
    """A plain archive, or a layer of Cloche's own."""
    for member in members:
        stop_if_abandoned()
        path, node = "/".join(member.parts), member.node
        if member.link is not None:
            if (node := tree.find(member.link, follow=False)) and node.is_folder:
                raise BadImageError(f"{path[:200]!r} is a hard link to a folder")
            if not node and not member.link.lstrip("./").startswith("dev/"):
                raise BadImageError(f"{path[:200]!r} is a hard link to no file of the image")
        if member.mark in (DELETED, REPLACED) or not node:
            tree.remove(member.parts)
        if node and member.mark != DELETED:
            tree.put(path, node)
    return tree


def tar_pieces(entries: Iterable[Entry], *, with_attributes: bool = True) -> Iterator[bytes]:
    first_names: dict[int, str] = {}
    for path, node in entries:
        info = tarfile.TarInfo(path)
        info.type, info.linkname = _TYPES[node.kind], node.target
        info.mode, info.uid, info.gid, info.mtime = node.mode, node.uid, node.gid, node.modified
        if node.is_file and (first := first_names.setdefault(id(node), path)) != path:
            info.type, info.linkname = tarfile.LNKTYPE, first
        else:
            info.size = node.size
            attributes = node.attributes if with_attributes else None
            info.pax_headers = {XATTR + key: value for key, value in (attributes or {}).items()}
        yield info.tobuf(tarfile.PAX_FORMAT, "utf-8")
        if info.size:
            yield from node.pieces()
            yield bytes(-info.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)
