"""Names and metadata. A file's content stays where it is, in an archive or a root image."""

from __future__ import annotations

import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cloche.errors import BadImageError, LimitError
from cloche.system.threads import stop_if_abandoned

MAX_FILES, MAX_DEPTH = 1_000_000, 256
_MAX_LINKS_FOLLOWED, MAX_NAME, _MAX_PATH = 40, 255, 4000
_PIECE = 1 << 20


@dataclass(frozen=True, slots=True)
class Extent:
    path: Path
    offset: int
    size: int

    @classmethod
    def whole(cls, path: Path) -> Extent:
        return cls(path, 0, path.stat().st_size)

    def pieces(self) -> Iterator[bytes]:
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.offset)
            left = self.size
            while left:
                stop_if_abandoned()
                if not (piece := file.read(min(left, _PIECE))):
                    raise BadImageError(f"{self.path.name} is cut short")
                left -= len(piece)
                yield piece


@dataclass(eq=False, slots=True)
class Node:
    """Hard links are one node under several names."""

    kind: int
    mode: int
    uid: int = 0
    gid: int = 0
    modified: int = 0
    content: Extent | bytes = b""
    target: str = ""
    attributes: dict[str, str] | None = None
    children: dict[str, Node] = field(default_factory=dict)
    is_implied: bool = False
    """A folder that was made for what it holds."""

    @property
    def is_folder(self) -> bool:
        return self.kind == stat.S_IFDIR

    @property
    def is_file(self) -> bool:
        return self.kind == stat.S_IFREG

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.size

    def pieces(self) -> Iterator[bytes]:
        return iter([self.content]) if isinstance(self.content, bytes) else self.content.pieces()

    def head(self, most: int) -> bytes:
        if isinstance(found := self.content, bytes):
            return found[:most]
        return b"".join(Extent(found.path, found.offset, min(found.size, most)).pieces())


Entry = tuple[str, Node]


def folder(mode: int = 0o755, uid: int = 0, gid: int = 0) -> Node:
    return Node(stat.S_IFDIR, mode, uid, gid)


def file(content: Extent | bytes, mode: int = 0o644) -> Node:
    return Node(stat.S_IFREG, mode, content=content)


def walk(top: Node, prefix: str = "") -> Iterator[Entry]:
    """All below it, in the order of their names, each folder before what it holds."""
    for name in sorted(top.children):
        stop_if_abandoned()
        yield prefix + name, (node := top.children[name])
        if node.children:
            yield from walk(node, f"{prefix}{name}/")


class Tree:
    """Paths are read as in a chroot: neither a link nor `..` leads out."""

    def __init__(self, root: Node | None = None) -> None:
        self.root = root or folder()
        self._added = 0

    def resolve(self, path: str, *, follow: bool = True) -> tuple[list[str], Node | None]:
        """The path without links, and what is there. `follow` is about its last part."""
        parts: list[str] = []
        nodes: list[Node | None] = [self.root]
        pending, links = [part for part in reversed(path.split("/")) if part not in ("", ".")], 0
        while pending:
            if (name := pending.pop()) == "..":
                del parts[-1:], nodes[max(len(nodes) - 1, 1) :]
                continue
            node = above.children.get(name) if (above := nodes[-1]) else None
            if node and node.kind == stat.S_IFLNK and (pending or follow):
                if (links := links + 1) > _MAX_LINKS_FOLLOWED:
                    raise BadImageError(f"the links in {path[:200]!r} go round in a circle")
                if node.target.startswith("/"):
                    del parts[:], nodes[1:]
                pending += (p for p in reversed(node.target.split("/")) if p not in ("", "."))
            else:
                parts.append(name)
                nodes.append(node)
        return parts, nodes[-1]

    def find(self, path: str, *, follow: bool = True) -> Node | None:
        return self.resolve(path, follow=follow)[1]

    def at(self, parts: list[str]) -> Node | None:
        """By way of no link."""
        node: Node | None = self.root
        for name in parts:
            node = node.children.get(name) if node else None
        return node

    def text(self, path: str, most: int = 1 << 20) -> str:
        node = self.find(path)
        return node.head(most).decode(errors="replace") if node else ""

    def put(self, path: str, node: Node, owner: tuple[int, int] = (0, 0)) -> list[Entry]:
        """Returns the folders that it made on the way, for `owner`, and last the node.

        A folder that is put on another takes over what that holds.
        """
        parts, old = self.resolve(path, follow=False)
        self._admit(parts)
        if old and old.is_folder and node.is_folder:
            node.children = old.children
        if not parts:
            if not node.is_folder:
                raise BadImageError(f"{path[:200]!r} would replace the root with what is no folder")
            self.root = node
            return []
        made, above = [], self.root
        for depth, name in enumerate(parts[:-1], 1):
            if not (step := above.children.get(name)) or not step.is_folder:
                step = above.children[name] = folder(0o755, *owner)
                step.is_implied = True
                made.append(("/".join(parts[:depth]), step))
            above = step
        above.children[parts[-1]] = node
        self._added += len(made) + (old is None)
        return [*made, ("/".join(parts), node)]

    def _admit(self, parts: list[str]) -> None:
        if self._added >= MAX_FILES:
            raise LimitError(f"the image has more than {MAX_FILES} files")
        raw = (path := "/".join(parts)).encode(errors="surrogateescape")
        is_long = len(raw) > MAX_NAME and max(map(len, raw.split(b"/"))) > MAX_NAME
        if is_long or len(raw) > _MAX_PATH or len(parts) > MAX_DEPTH:
            raise BadImageError(f"the path {path[:200]!r} is too long or too deep")

    def remove(self, parts: list[str]) -> None:
        if parts and (above := self.at(parts[:-1])):
            above.children.pop(parts[-1], None)
