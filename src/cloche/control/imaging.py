"""Pulls, imports and builds for a team, and names what comes of each."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakValueDictionary

from cloche.control.access import Caller
from cloche.control.ids import is_id
from cloche.control.image_options import BuildOptions, ImportOptions
from cloche.control.images import Images, layer_named, name_to_give, recipe_named
from cloche.control.networks import Networks
from cloche.control.options import Resources, SandboxOptions
from cloche.control.store import Row
from cloche.errors import InvalidArgumentError
from cloche.host.host import Host
from cloche.host.imaging.build import build
from cloche.host.imaging.library import Job
from cloche.host.imaging.news import News
from cloche.host.imaging.registry import Login
from cloche.host.sandbox import Sandbox
from cloche.host.setup import Need
from cloche.images.recipes import DEFAULT, Layer, Recipe
from cloche.images.references import Reference
from cloche.network.dialer import Dialer
from cloche.network.policy.document import Policy

Borrow = Callable[
    [Caller, SandboxOptions, str | None], AbstractAsyncContextManager[tuple[Row, Sandbox]]
]
"""A sandbox that lasts for the block, from the root image with that digest if one is given."""


class Imaging:
    layered: Callable[[Caller, Layer, News], Awaitable[Row]]
    admit: Callable[[Caller], Awaitable[None]]

    def __init__(self, host: Host, images: Images, networks: Networks, borrow: Borrow) -> None:
        self.host, self.networks, self.borrow = host, networks, borrow
        self._images, self.depot = images, images.depot
        self._pulling: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def _job(self, caller: Caller, news: News) -> AsyncIterator[Job]:
        await self.admit(caller)
        async with self.host.library.job(news, partial(self._images.recall, caller)) as job:
            yield job

    async def built_in(self, recipe: Recipe, news: News) -> str:
        return await self.host.setup.provide(Need(None, recipe), news.progress) or ""

    async def at_hand(self, caller: Caller, text: str) -> Row | None:
        """Unless it has to be pulled."""
        if is_id(text) and text.startswith("im"):
            return await self._images.find(caller, text)
        row = await self._images.look_up(caller, text)
        is_lost = (
            row and row.origin == "registry" and not await self.depot.has_image(row.image_digest)
        )
        return None if is_lost else row

    async def pull(
        self, caller: Caller, text: str, logins: Mapping[str, Login], news: News, *, anew: bool
    ) -> Row:
        """One at a time for a name, so that many first uses at once fetch it once."""
        if layer := layer_named(text):
            return await self.layered(caller, layer, news)
        reference = Reference.parse(text)
        if recipe_named(str(reference)):
            raise InvalidArgumentError(f"{reference.path!r} is a built-in image", "Give a tag.")
        lock = self._pulling.setdefault((caller.team_id, str(reference)), asyncio.Lock())
        if lock.locked():
            news.progress(f"Waiting for another pull of {reference}", None)
        async with lock, self._job(caller, news) as job:
            if not anew and (row := await self.at_hand(caller, text)):
                return row
            made = await self.host.library.pull(job, reference, logins, caller.is_operator)
            return await self._images.name(caller, str(reference), "registry", made)

    async def load(self, caller: Caller, options: ImportOptions, news: News) -> Row:
        library = self.host.library
        async with (
            library.uploads.taken(caller.team_id, options.upload) as archive,
            self._job(caller, news) as job,
        ):
            name = name_to_give(options.name) if options.name else None
            made = await library.load(job, archive, options.pick)
            with contextlib.suppress(InvalidArgumentError):
                name = name or (name_to_give(made.name) if made.name else None)
            return await self._images.name(caller, name, "archive", made)

    async def build(self, caller: Caller, options: BuildOptions, news: News) -> Row:
        library, archive = self.host.library, None
        async with contextlib.AsyncExitStack() as stack:
            if options.upload:
                taken = library.uploads.taken(caller.team_id, options.upload)
                archive = await stack.enter_async_context(taken)
            name = name_to_give(options.name)
            wanted = SandboxOptions.like(options, Resources, tags={"cloche.build": name})
            policy = (await self.networks.terms_for(caller, wanted, None)).policy
            job = await stack.enter_async_context(self._job(caller, news))
            services = _Services(self, caller, job, wanted, policy)
            made = await build(job, options.order(caller.team_id), archive, library.cache, services)
            return await self._images.name(caller, name, "build", made)


@dataclass(frozen=True)
class _Services:
    imaging: Imaging
    caller: Caller
    job: Job
    options: SandboxOptions
    policy: Policy

    async def image(self, reference: str) -> str:
        imaging, caller, news = self.imaging, self.caller, self.job.news
        if recipe := recipe_named(reference):
            return await imaging.built_in(recipe, news)
        row = await imaging.at_hand(caller, reference)
        row = row or await imaging.pull(caller, reference, self.options.logins, news, anew=False)
        await imaging.depot.fetch_image(digest := self.job.hold(row.image_digest))
        return digest

    async def dialer(self) -> Dialer:
        host = self.imaging.host
        await host.sources.learn(default := await self.imaging.built_in(DEFAULT, self.job.news))
        ceiling = self.imaging.networks.ceiling_of(self.caller.team_id)
        judge = host.commons.judge(self.policy, host.sources.of(default), ceiling)
        return Dialer(host.commons.uplink, judge)

    @contextlib.asynccontextmanager
    async def sandbox(self, image: str) -> AsyncIterator[Sandbox]:
        async with self.imaging.borrow(self.caller, self.options, image) as (_, sandbox):
            yield sandbox

    @contextlib.asynccontextmanager
    async def offline(self, sandbox: Sandbox) -> AsyncIterator[None]:
        """After a failure the build is over, so the policy need not come back."""
        change = partial(self.imaging.networks.change, sandbox.id)
        await change(lambda terms: replace(terms, policy=Policy.parse("none")))
        yield
        await change(lambda terms: replace(terms, policy=self.policy))
