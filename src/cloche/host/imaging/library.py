"""Turns a registry's image or an archive into a root image, and keeps the disk in bounds."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from cloche.config import ImageSettings
from cloche.errors import DownloadError, ImageNotFoundError, InvalidArgumentError
from cloche.home import Home
from cloche.host.imaging.news import News
from cloche.host.imaging.registry import Login, Repository
from cloche.host.imaging.uploads import Uploads
from cloche.host.setup import Need, Setup
from cloche.images import oci
from cloche.images.files import layers
from cloche.images.files.tree import Extent, Tree
from cloche.images.files.unpacking import Allowance, read_archive
from cloche.images.recipes import DEFAULT
from cloche.images.references import Reference, docker_hub, registry_in
from cloche.images.saved import Saved
from cloche.images.settings import Settings
from cloche.images.shelf import Shelf
from cloche.images.step_cache import StepCache
from cloche.network.commons import Commons
from cloche.network.policy.hosts import Url
from cloche.network.policy.judge import Refused
from cloche.system.storage import draft_folder
from cloche.system.threads import in_thread

Recall = Callable[[str], Awaitable[str | None]]
"""The root image that the same team has had from the content with this key."""


@dataclass(frozen=True)
class Made:
    """`digest` is the root image's. `key` stands for what it was made from."""

    digest: str
    key: str
    manifest_digest: str | None = None
    name: str | None = None


@dataclass(frozen=True)
class Job:
    """One pull, import or build. The images that `holds` has are safe until it is over."""

    shelf: Shelf
    news: News
    allowance: Allowance
    holds: contextlib.ExitStack
    recall: Recall
    set_up: Callable[[], Awaitable[object]]

    def hold(self, digest: str) -> str:
        return self.holds.enter_context(self.shelf.holding(digest))

    async def once(
        self, key: str, files: Callable[[], Awaitable[Tree]], settings: Settings
    ) -> Made:
        if (known := await self.recall(key)) and self.shelf.has(known):
            return Made(self.hold(known), key)
        return Made(await self.pack(await files(), settings), key)

    async def pack(self, tree: Tree, settings: Settings) -> str:
        await self.set_up()
        return await self.shelf.add(tree, settings, self.allowance, self.news.progress, self.holds)

    async def files_in(self, archive: Path, what: str) -> Tree:
        def read() -> Tree:
            return layers.apply(Tree(), read_archive(Extent.whole(archive), allowance, what)[0])

        allowance = Allowance(self.allowance.folder, self.allowance.most_bytes)
        return await in_thread(read)


class Library:
    def __init__(
        self, home: Home, settings: ImageSettings, shelf: Shelf, setup: Setup, commons: Commons
    ) -> None:
        self._scratch, self._settings, self._setup = home.scratch, settings, setup
        self.shelf, self.commons = shelf, commons
        self.default_registry = settings.default_registry
        self.most_bytes = int(settings.max_gib * 2**30)
        self.uploads = Uploads(home.scratch, self.most_bytes)
        self.cache = StepCache(home.build_cache, int(settings.build_cache_gib * 2**30))

    @contextlib.asynccontextmanager
    async def job(self, news: News, recall: Recall) -> AsyncIterator[Job]:
        set_up = partial(self._setup.provide, Need(None, DEFAULT, packs=True), news.progress)
        with contextlib.ExitStack() as holds:
            async with draft_folder(self._scratch) as folder:
                allowance = Allowance(folder, self.most_bytes)
                yield Job(self.shelf, news, allowance, holds, recall, set_up)

    async def pull(
        self, job: Job, reference: Reference, logins: Mapping[str, Login], is_operator: bool
    ) -> Made:
        job.news.progress(f"Asking for {reference}", None)
        try:
            source = await self._repository(job, reference, logins, is_operator)
            raw = await source.top()
        except DownloadError as error:
            if reference.registry:
                raise
            message = f"there is no image {str(reference)!r} here, and the registry can't be asked"
            raise ImageNotFoundError(f"{message}: {error.message}") from None
        image = await oci.describe(source, oci.parsed(oci.Manifest, raw, "the manifest"))
        source.total_bytes += sum(layer.size for layer, _ in image.layers)
        return replace(await _convert(job, source, image), manifest_digest=oci.digest_in(raw))

    async def _repository(
        self, job: Job, reference: Reference, logins: Mapping[str, Login], is_operator: bool
    ) -> Repository:
        settings, dialer = self._settings, self.commons.dialer
        host = reference.registry or settings.default_registry or docker_hub()
        try:
            target = Url.parse(f"https://{host}").target
        except ValueError as error:
            raise InvalidArgumentError(f"{host!r} is not a registry's address: {error}") from None
        try:
            await dialer.route(target)
        except Refused:
            # A public registry can't lead even the operator's pull into a closed range.
            if is_operator or host in (settings.default_registry, *settings.plain_http):
                dialer = self.commons.operators_dialer
        except OSError as error:
            raise DownloadError(str(error)) from None
        is_loopback = target.host == "localhost" or getattr(target.host, "is_loopback", False)
        schemes = ("https", "http")[: 1 + (is_loopback or host in settings.plain_http)]
        origins = [f"{scheme}://{host}" for scheme in schemes]
        login = {registry_in(key): each for key, each in logins.items()}.get(host.lower())
        return Repository(dialer, origins, reference, login, job.allowance, job.news.progress)

    async def load(self, job: Job, archive: Path, wanted: str | None) -> Made:
        job.news.progress("Reading the archive", None)
        source = Saved(await job.files_in(archive, "the archive"))
        manifest, name = await in_thread(lambda: source.choose(wanted))
        return replace(await _convert(job, source, await oci.describe(source, manifest)), name=name)


async def _convert(job: Job, source: oci.Source, image: oci.Described) -> Made:
    image.settings.check()
    files = partial(oci.flatten, source, image, job.allowance, job.news.progress)
    return await job.once(image.key, files, image.settings)
