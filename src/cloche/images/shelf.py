"""Root images by digest: those that were made from users' images, beside the built-in ones."""

from __future__ import annotations

import asyncio
import contextlib
import os
import secrets
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from cloche.errors import BadImageError, ImageNotFoundError
from cloche.images import erofs, rootfile, settings
from cloche.images.assets import Assets
from cloche.images.files.tree import Extent, Tree
from cloche.images.files.unpacking import Allowance, digest_of
from cloche.images.recipes import DEFAULT
from cloche.images.rootfile import RECORD, ImageRecord
from cloche.images.settings import Settings
from cloche.images.workshop import Report
from cloche.system.programs import ProgramError
from cloche.system.storage import draft_folder, dump_record, publish, read_record, remove_tree
from cloche.system.threads import in_thread

_ROOT = "root.erofs"


class Shelf:
    def __init__(self, folder: Path, scratch: Path, assets: Assets) -> None:
        self._folder, self._scratch, self._assets = folder, scratch, assets
        self._held: Counter[str] = Counter()

    def has(self, digest: str) -> bool:
        """A built-in image does not count."""
        return (self._folder / digest).exists()

    def path(self, digest: str) -> Path:
        return self._folder / digest / _ROOT if self.has(digest) else self._assets.image(digest)

    def size(self, digest: str) -> int:
        with contextlib.suppress(FileNotFoundError):
            return self.path(digest).stat().st_size
        return 0

    def record(self, digest: str) -> ImageRecord:
        if self.has(digest):
            return read_record(ImageRecord, self._folder / digest / RECORD)
        if self._assets.image(digest).exists():
            return ImageRecord(settings=settings.built_in())
        hint = "Pull, import or build it again."
        raise ImageNotFoundError(f"the image's files have gone from {self._folder}", hint)

    def files(self, digest: str) -> Tree:
        """Slow: for a thread."""
        return rootfile.files_of(self.path(digest), self.record(digest))

    @contextlib.contextmanager
    def holding(self, digest: str) -> Iterator[str]:
        self._held[digest] += 1
        try:
            yield digest
        finally:
            self._held -= Counter([digest])

    def held(self) -> set[str]:
        return set(self._held)

    async def add(
        self,
        tree: Tree,
        chosen: Settings,
        allowance: Allowance,
        report: Report,
        holds: contextlib.ExitStack,
    ) -> str:
        """Returns its digest, held by `holds`. Precondition: the default image is set up."""
        report("Packing the image", None)
        record, size = await in_thread(lambda: rootfile.finish(tree, chosen))
        allowance.check(size)
        allowance.leave_room(size)
        default = self._assets.image(self._assets.built(DEFAULT) or "")

        def archive() -> Iterator[bytes]:
            done = 0
            for piece in rootfile.tar_pieces(tree, record, default):
                report("Packing the image", min((done := done + len(piece)) / (size + 1), 1))
                yield piece

        async with draft_folder(self._scratch) as draft:
            try:
                await erofs.pack_stream(self._assets.packer, archive, draft / _ROOT)
            except ProgramError as error:
                raise error.explain(BadImageError, "the image could not be packed") from None
            (draft / RECORD).write_text(dump_record(record))
            report("Storing the image", None)
            found = await in_thread(lambda: digest_of(Extent.whole(draft / _ROOT)))
            digest = holds.enter_context(self.holding(found.removeprefix("sha256:")))
            await self.keep(draft, digest)
        return digest

    async def keep(self, draft: Path, digest: str) -> None:
        """A folder with a root image and its record. Precondition: the digest is held."""
        try:
            if not self.has(digest):
                await asyncio.to_thread(publish, draft, self._folder / digest)
        except OSError:
            # Another job may have made the same one meanwhile.
            if not self.has(digest):
                raise

    async def keep_only(self, digests: Collection[str]) -> dict[str, int]:
        """And those that are held. Returns the sizes of those that went."""
        names = os.listdir(self._folder) if self._folder.exists() else []
        gone = {n: self.size(n) for n in names if n not in digests and not self._held[n]}
        if gone:
            (trash := self._scratch / secrets.token_hex(8)).mkdir(parents=True)
            for name in gone:
                (self._folder / name).rename(trash / name)
            await remove_tree(trash)
        return gone
