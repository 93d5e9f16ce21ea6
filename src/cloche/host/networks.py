"""What sandboxes' networks need of the host: images' package sources, and files in each guest."""

from __future__ import annotations

import asyncio
import contextlib
import io
import logging
from pathlib import Path

from cloche.engines.interface import Engine
from cloche.errors import ClocheError, UnsupportedError
from cloche.host.builder import run_build
from cloche.host.guest import Guest
from cloche.images.assets import Assets
from cloche.images.building import Build
from cloche.images.recipes import DEFAULT
from cloche.images.shelf import Shelf
from cloche.network.commons import Furnishing
from cloche.network.policy.hosts import Url
from cloche.network.sources import SURVEY, OfAnImage, urls_in
from cloche.system.storage import Record, dump_record, read_record, write_file

log = logging.getLogger(__name__)


class SourcesRecord(Record):
    urls: list[str]


class ImageSources:
    """A built-in image is asked once, in a machine in which nothing else has run.

    Another has those that its files name, and the default image's, since pip's own are in no file.
    """

    def __init__(self, assets: Assets, shelf: Shelf, builder: Engine) -> None:
        self._assets, self._shelf, self._builder = assets, shelf, builder
        self._known: dict[str, OfAnImage] = {}
        self._asking = asyncio.Lock()

    def of(self, digest: str) -> OfAnImage:
        return self._known.get(digest, OfAnImage())

    async def learn(self, digest: str) -> None:
        """After a failure `packages` lacks the image's own sources, until the next try."""
        if digest in self._known:
            return
        if self._shelf.has(digest):
            await self._learn_of_a_users(digest)
            return
        async with self._asking:
            try:
                if digest not in self._known:
                    self._known[digest] = OfAnImage(await self._find(self._assets.image(digest)))
            except (ClocheError, OSError) as error:
                log.warning("the package sources of image %s can't be read: %s", digest, error)

    async def _learn_of_a_users(self, digest: str) -> None:
        if default := self._assets.built(DEFAULT):
            await self.learn(default)
        with contextlib.suppress(ClocheError, OSError):
            named = urls_in("\n".join(self._shelf.record(digest).sources))
            self._known[digest] = OfAnImage(self.of(default or "").trusted, named)

    async def _find(self, image: Path) -> list[Url]:
        path, said = image.with_name("sources.json"), io.BytesIO()
        with contextlib.suppress(FileNotFoundError, ClocheError):
            return urls_in("\n".join(read_record(SourcesRecord, path).urls))
        build = self._assets.fetched(self._builder.name) or ""
        await run_build(self._builder, build, Build(image, SURVEY, {}, said, lambda line: None))
        urls = urls_in(said.getvalue().decode(errors="replace"))
        with contextlib.suppress(OSError):
            write_file(path, dump_record(SourcesRecord(urls=[*map(str, urls)])), durable=True)
        return urls


async def furnish(guest: Guest, furnishing: Furnishing, *, anew: bool = False) -> None:
    """The agent asks for the content only if it has other, or if its files are not its own."""
    channel = guest.channel

    async def hand_over() -> None:
        with contextlib.closing(channel.open("furnish", digest=furnishing.digest, anew=anew)) as s:
            if await s.receive():
                await s.send(furnishing.content)
                s.end()
            await s.finish()

    with contextlib.suppress(UnsupportedError):
        await channel.in_time(hand_over())
