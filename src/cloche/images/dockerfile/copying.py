"""What COPY, ADD and WORKDIR do to a tree. They need no sandbox."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from cloche import dockerignore
from cloche.dockerignore import Patterns
from cloche.images.dockerfile.parser import Mistake
from cloche.images.files import layers
from cloche.images.files.tree import Entry, Extent, Node, Tree, folder, walk
from cloche.images.files.unpacking import Allowance, NoArchiveError, read_archive
from cloche.system.threads import stop_if_abandoned

Owner = tuple[int, int]
_MAX_MATCHES = 100_000
_WHO = {"u": 0o4700, "g": 0o2070, "o": 0o1007, "a": 0o7777}
_RIGHTS = {"r": 0o444, "w": 0o222, "x": 0o111, "s": 0o6000, "t": 0o1000}


@dataclass(frozen=True)
class Source:
    """`name` is its path in the destination. A folder with none is poured into that."""

    name: str
    node: Node
    may_unpack: bool = False


def without(top: Node, ignored: Patterns, prefix: str = "") -> Node:
    """A copy of the folders. The files are the same ones."""
    children = {}
    for name, node in top.children.items():
        is_out = ignored.excludes(path := prefix + name)
        if node.is_folder and (not is_out or ignored.may_spare_within(path)):
            node = without(node, ignored, f"{path}/")
            is_out &= not node.children
        if not is_out:
            children[name] = node
    return dataclasses.replace(top, children=children)


def select(tree: Tree, pattern: str, *, parents: bool, where: str) -> list[Source]:
    """With `parents`, names start at the top, or else at a /./ in the pattern."""
    paths: list[list[str]] = [[]]
    for part in dockerignore.parts_of(pattern):
        longer: dict[tuple[str, ...], None] = {}
        for each in (each for path in paths for each in _longer(tree, path, part, parents)):
            longer[tuple(each)] = None
            if len(longer) > _MAX_MATCHES:
                raise Mistake(f"{pattern[:200]!r} matches over {_MAX_MATCHES} paths")
        paths = [*map(list, longer)]
    skipped = len(dockerignore.parts_of(pattern.partition("/./")[0])) if "/./" in pattern else 0
    found = []
    for path in paths:
        if node := tree.find("/".join(path)) or tree.find("/".join(path), follow=False):
            name = "/".join(path[skipped:]) if parents else "" if node.is_folder else path[-1]
            found.append(Source(name, node))
    if not (found or dockerignore.has_wildcards(pattern)):
        raise Mistake(f"{pattern[:200]!r} is not in {where}")
    return found


def _longer(tree: Tree, path: list[str], part: str, any_depth: bool) -> Iterator[list[str]]:
    stop_if_abandoned()
    above = tree.find("/".join(path)) or folder()
    if part == "**" and any_depth:
        yield path
        yield from ([*path, *name.split("/")] for name, node in walk(above) if node.is_folder)
    elif part in above.children:
        yield [*path, part]
    else:
        yield from ([*path, n] for n in sorted(above.children) if dockerignore.matcher(part)(n))


def _entries(source: Source) -> Iterator[Entry]:
    if source.name:
        yield source.name, source.node
    yield from walk(source.node, source.name and f"{source.name}/")


def fingerprint(sources: Iterable[Source]) -> str:
    """Of all but their times."""
    digest = hashlib.sha256()
    for source, (path, node) in ((each, entry) for each in sources for entry in _entries(each)):
        facts = (
            source.name,
            path,
            node.kind,
            node.mode,
            node.uid,
            node.gid,
            node.size,
            node.target,
        )
        digest.update(ascii((*facts, node.attributes)).encode())
        for piece in node.pieces():
            digest.update(piece)
    return digest.hexdigest()


def unpacked(source: Source, allowance: Allowance) -> Source:
    """What it holds, if it is a tar archive."""
    if source.may_unpack and isinstance(extent := source.node.content, Extent):
        with contextlib.suppress(NoArchiveError):
            if members := read_archive(extent, allowance, source.name)[0]:
                return Source("", layers.apply(Tree(), members).root)
    return source


def owner_in(tree: Tree, text: str) -> Owner:
    """Of USER or USER:GROUP, by name or by number."""

    def numbers(name: str, path: str) -> Owner:
        if re.fullmatch(r"[0-9]{1,9}", name):
            return int(name), int(name)
        shape = rf"(?m)^{re.escape(name)}:[^:\n]*:([0-9]{{1,9}}):([0-9]{{0,9}})"
        if found := re.search(shape, tree.text(path)):
            return int(found[1]), int(found[2] or 0)
        if name == "root":
            return 0, 0
        raise Mistake(f"the image's {path} has no {name[:80]!r}")

    user, _, group = text.partition(":")
    uid, gid = numbers(user or "0", "/etc/passwd")
    return uid, numbers(group, "/etc/group")[0] if group else gid


def mode_in(text: str, old: int = 0, is_folder: bool = False) -> int:
    """Octal, or a change to `old` as chmod takes it."""
    if re.fullmatch(r"0?[0-7]{1,4}", text):
        return int(text, 8)
    if len(text) > 100 or not re.fullmatch(r"([ugoa]*([-+=][rwxXst]*)+,)+", f"{text},"):
        raise Mistake(f"{text[:40]!r} is not a mode, such as 755 or u+x")
    for clause in text.split(","):
        who = reduce(or_, (_WHO[each] for each in re.split("[-+=]", clause)[0] or "a"))
        for sign, letters in re.findall(r"([-+=])(\w*)", clause):
            letters = letters.replace("X", "x" if is_folder or old & 0o111 else "")
            bits = reduce(or_, (_RIGHTS[each] for each in letters), 0) & who
            old = old & ~bits if sign == "-" else (old if sign == "+" else old & ~who) | bits
    return old


def make_folder(tree: Tree, path: str, owner: Owner) -> list[Entry]:
    parts, node = tree.resolve(path)
    for depth in range(len(parts) + 1):
        if (step := tree.at(parts[:depth])) and not step.is_folder:
            raise Mistake(f"/{'/'.join(parts[:depth])[:200]} is in the way: it is no folder")
    return [] if node else tree.put("/".join(parts), folder(0o755, *owner), owner)


def place(
    tree: Tree,
    sources: Sequence[Source],
    destination: str,
    *,
    is_folder: bool,
    owner: Owner | None = None,
    mode: str | None = None,
) -> list[Entry]:
    """Changes the tree, and returns the entries of a layer that does the same."""
    parts, there = tree.resolve(destination)
    is_alone = len(sources) == 1 and not sources[0].node.is_folder
    if is_alone and not (is_folder or (there and there.is_folder)):
        destination, _, name = "/".join(parts).rpartition("/")
        sources = [Source(name, sources[0].node)]
    made = make_folder(tree, destination, owner or (0, 0)) if sources else []
    copies: dict[Node, Node] = {}
    for name, node in (entry for source in sources for entry in _entries(source)):
        if node.is_folder or not (copy := copies.get(node)):
            copy = copies[node] = dataclasses.replace(node, children={})
            copy.uid, copy.gid = owner or (node.uid, node.gid)
            if mode and node.kind != stat.S_IFLNK:
                copy.mode = mode_in(mode, node.mode, node.is_folder)
        old = tree.find(path := f"{destination}/{name}", follow=False)
        if old and old.is_folder and not node.is_folder:
            raise Mistake(f"{path[:200]} is a folder, and can't be replaced with a file")
        # What is bound for /lib goes on to /usr/lib, and leaves the link.
        yields = old and node.is_folder and (node.is_implied or old.kind == stat.S_IFLNK)
        if not (yields and (beyond := tree.find(path)) and beyond.is_folder):
            made += tree.put(path, copy, owner or (0, 0))
    return made
