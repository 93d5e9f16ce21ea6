"""One stage of a build as it stands: an image, and the layers that its steps have laid on that."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from cloche.host.imaging.library import Job
from cloche.images.dockerfile.scope import Scope
from cloche.images.files import layers
from cloche.images.files.tree import Entry, Extent, Tree
from cloche.images.files.unpacking import read_archive
from cloche.images.step_cache import key_of, stamp_of
from cloche.system.threads import in_thread

Make = Callable[[Path], Awaitable[None]]
"""Writes a step's layer to this path."""


class Stage:
    """With no `image` it is FROM scratch. `key` stands for all of its files."""

    def __init__(self, job: Job, image: str | None, key: str, scope: Scope) -> None:
        self._job, self.image, self.key, self.scope = job, image, key, scope
        self.layers: list[Path] = []
        self._tree: Tree | None = None
        self._in_tree = 0

    def followed_by(self, scope: Scope) -> Stage:
        (child := Stage(self._job, self.image, self.key, scope)).layers = [*self.layers]
        scope.env |= self.scope.env
        return child

    def lay(self, layer: Path, key: str) -> None:
        self.layers.append(layer)
        self.key = key_of(key, stamp_of(layer))

    async def files(self) -> Tree:
        """They are read only when a step is not in the cache."""
        return await in_thread(self._catch_up)

    def _catch_up(self) -> Tree:
        job = self._job
        self._tree = tree = self._tree or (job.shelf.files(self.image) if self.image else Tree())
        for layer in self.layers[self._in_tree :]:
            layers.apply(tree, read_archive(Extent.whole(layer), job.allowance, "a step")[0])
        self._in_tree = len(self.layers)
        return tree

    def changing(self, change: Callable[[Tree], list[Entry]]) -> Make:
        """For a step that changes the tree, and says how."""

        def make(path: Path) -> None:
            for _, node in (entries := change(self._catch_up())):
                node.modified = node.modified or int(time.time())
            with path.open("wb") as file:
                for piece in layers.tar_pieces(entries):
                    self._job.allowance.spend(len(piece))
                    file.write(piece)
            self._in_tree += 1

        return lambda path: in_thread(lambda: make(path))
