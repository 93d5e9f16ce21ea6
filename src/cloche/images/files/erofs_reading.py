"""Lists a root image that Cloche packed. No library reads EROFS, and ours is of its plainest kind.

The layout is that of the kernel's fs/erofs/erofs_fs.h.
"""

from __future__ import annotations

import os
import stat
import struct
from collections.abc import Iterator
from pathlib import Path

from cloche.errors import BadImageError
from cloche.images.files.tree import MAX_FILES, MAX_NAME, Extent, Node
from cloche.system.threads import stop_if_abandoned

_MAGIC, _SUPERBLOCK_AT, _SLOT = 0xE0F5E1E2, 1024, 32
_SUPERBLOCK = struct.Struct("<I8xBxH8xQ8xI")
_COMPACT = struct.Struct("<HHH2xI4xI4xHH4x")
_EXTENDED = struct.Struct("<HHH2xQI4xIIQ24x")
_NAME = struct.Struct("<QH2x")
_PLAIN, _WITH_INLINE_TAIL = 0, 2
_MAX_FOLDER, _MAX_LISTED = 64 << 20, 256 << 20
_KEPT = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK, stat.S_IFIFO)


def read_folder(image: Path, path: str) -> Node:
    with image.open("rb", buffering=0) as file:
        try:
            return _Reader(image, file.fileno()).folder_at(path)
        except (struct.error, KeyError, ValueError, OverflowError, RecursionError):
            raise BadImageError(f"{image} is damaged", "Remove it, and get it again.") from None


class _Reader:
    def __init__(self, image: Path, fd: int) -> None:
        self._image, self._fd = image, fd
        head = os.pread(fd, _SUPERBLOCK.size, _SUPERBLOCK_AT)
        magic, bits, self._root, self._made, first_block = _SUPERBLOCK.unpack(head)
        if magic != _MAGIC:
            raise ValueError
        self._block = 1 << bits
        self._inodes_at = first_block << bits
        self._files: dict[int, Node] = {}
        # An imported image is a stranger's, whose folders may hold each other. Each has two dots.
        self._names_left, self._size = 4 * MAX_FILES, os.fstat(fd).st_size
        self._bytes_left = _MAX_LISTED

    def folder_at(self, path: str) -> Node:
        number = self._root
        for name in path.strip("/").split("/"):
            number = dict(self._names(self._inode(number)[1]))[name]
        return self._with_all_below(number)

    def _with_all_below(self, number: int) -> Node:
        if node := self._files.get(number):
            return node
        stop_if_abandoned()
        node, data = self._inode(number)
        if node.is_folder:
            found = ((name, self._with_all_below(each)) for name, each in self._names(data))
            node.children = {name: child for name, child in found if child.kind in _KEPT}
        else:
            node.target = data.decode(errors="surrogateescape")
            self._files[number] = node
        return node

    def _inode(self, number: int) -> tuple[Node, bytes]:
        """With the data of a folder or a link."""
        place = min(self._inodes_at + number * _SLOT, self._size)
        raw = os.pread(self._fd, _EXTENDED.size, place)
        shape = _EXTENDED if raw[:1] and raw[0] & 1 else _COMPACT
        form, attributes, mode, size, block, uid, gid, *modified = shape.unpack_from(raw)
        node = Node(stat.S_IFMT(mode), stat.S_IMODE(mode), uid, gid, (*modified, self._made)[0])
        tail = size % self._block if (layout := form >> 1 & 7) == _WITH_INLINE_TAIL else 0
        if attributes or layout not in (_PLAIN, _WITH_INLINE_TAIL) or (tail and node.is_file):
            raise ValueError
        if size > (self._size if node.is_file else _MAX_FOLDER if node.is_folder else 4096):
            raise ValueError
        if node.is_file:
            node.content = Extent(self._image, block * self._block if size else 0, size)
            return node, b""
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise ValueError
        blocks = os.pread(self._fd, size - tail, block * self._block) if size > tail else b""
        return node, blocks + os.pread(self._fd, tail, place + shape.size)

    def _names(self, data: bytes) -> Iterator[tuple[str, int]]:
        for start in range(0, len(data), self._block):
            block = data[start : start + self._block]
            rows = list(_NAME.iter_unpack(block[: _NAME.unpack_from(block)[1]]))
            ends = [*(begin for _, begin in rows[1:]), len(block)]
            for (number, begin), end in zip(rows, ends, strict=True):
                name = block[begin:end].partition(b"\0")[0]
                self._names_left -= 1
                if end <= begin or len(name) > MAX_NAME or self._names_left < 0:
                    raise ValueError
                if name not in (b".", b".."):
                    yield name.decode(errors="surrogateescape"), number
