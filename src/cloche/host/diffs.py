"""The files that differ between two saved states. Their archives are read as a stranger's."""

from __future__ import annotations

import itertools
import stat
from collections.abc import AsyncGenerator, Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from cloche import patches
from cloche.errors import BadImageError, GuestError
from cloche.host.layers import LAYER, runs_in, volume_part
from cloche.host.saves import Saves
from cloche.images.files import layers
from cloche.images.files.tree import Extent, Node, Tree
from cloche.images.files.unpacking import Allowance, read_archive
from cloche.images.shelf import Shelf
from cloche.system import sparse
from cloche.system.threads import in_thread, stop_if_abandoned

_IDENTITY = ("/etc/hostname", "/etc/hosts", "/etc/machine-id")
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}
_BATCH = 50
Difference = Literal["added", "changed", "removed"]


class Change(BaseModel):
    change: Difference
    path: str
    kind: str = Field(description="`file`, `directory`, `symlink` or `other`.")
    patch: str | None = Field(None, description="If asked for, of a text file up to 1 MiB.")


async def between(
    saves: Saves, shelf: Shelf, then: Path, now: Path, work: Path, under: str, patch: bool
) -> AsyncGenerator[list[Change]]:
    def all_changes() -> Iterator[Change]:
        old, new = (_files(saves, shelf, each, Allowance(work, 0)) for each in (then, now))
        parts = [part for part in under.split("/") if part not in ("", ".")]
        yield from _compare("".join(f"/{p}" for p in parts), old.at(parts), new.at(parts), patch)

    changes = all_changes()
    try:
        while batch := await in_thread(lambda: list(itertools.islice(changes, _BATCH))):
            yield batch
    except BadImageError as error:
        raise GuestError(f"the sandbox's files can't be compared: {error.message}") from None


def _files(saves: Saves, shelf: Shelf, saved: Path, allowance: Allowance) -> Tree:
    def with_room(part: str) -> Iterator[sparse.Run]:
        for run in runs_in(saved / part):
            allowance.leave_room(0 if isinstance(run, int) else len(run))
            yield run

    def laid_over(tree: Tree, part: str) -> Tree:
        sparse.write_runs(with_room(part), plain := allowance.new_path())
        return layers.apply(tree, read_archive(Extent.whole(plain), allowance, "a layer")[0])

    makeup = saves.manifest(saved).makeup
    tree = laid_over(shelf.files(makeup.image), LAYER)
    for number, mount in makeup.volumes().items():
        tree.remove(place := tree.resolve(mount.path)[0])
        tree.put("/".join(place), laid_over(Tree(), volume_part(number)).root)
    return tree


def _compare(path: str, old: Node | None, new: Node | None, patch: bool) -> Iterator[Change]:
    """In the order of their paths. A new time alone is no change."""
    stop_if_abandoned()
    if not (node := new or old) or path in _IDENTITY:
        return
    if path and not (old and new and _is_same(old, new)):
        change: Difference = "changed" if old and new else "added" if new else "removed"
        text = _patch(path, old, new) if patch else None
        kind = _KINDS.get(node.kind, "other")
        yield Change.model_construct(change=change, path=path, kind=kind, patch=text)
    before, after = old.children if old else {}, new.children if new else {}
    for name in sorted(before.keys() | after.keys()):
        yield from _compare(f"{path}/{name}", before.get(name), after.get(name), patch)


def _is_same(old: Node, new: Node) -> bool:
    facts = [(n.kind, n.target or n.mode, n.uid, n.gid, n.size) for n in (old, new)]
    return facts[0] == facts[1] and (
        old.content == new.content
        or all(one == other for one, other in zip(old.pieces(), new.pieces(), strict=False))
    )


def _patch(path: str, old: Node | None, new: Node | None) -> str | None:
    sides = [node if node and node.is_file else None for node in (old, new)]
    if not any(sides) or any(node and node.size > patches.MAX_BYTES for node in sides):
        return None
    return patches.unified(path, *(node.head(node.size) if node else None for node in sides))
