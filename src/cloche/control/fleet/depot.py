"""What a fleet keeps in its buckets, and how each kind of thing comes to a host and leaves it."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.books.marks import mark, set_mark
from cloche.control.depot import Depot, ImageFacts
from cloche.control.fleet.buckets import Buckets
from cloche.control.fleet.holdings import TABLE, Deposit, Holdings, entries_of
from cloche.control.fleet.needs import Elsewhere, Needs
from cloche.control.store import Row, Store
from cloche.errors import ImageNotFoundError, ServerUnavailableError, SnapshotUnusableError
from cloche.host.host import Host
from cloche.host.makeup import Makeup
from cloche.host.records import RECORD, SandboxRecord
from cloche.host.sandbox import Sandbox
from cloche.host.saves import Manifest
from cloche.host.setup import Need
from cloche.host.volumes import VolumeRecord
from cloche.images.settings import Settings
from cloche.system.storage import publish
from cloche.system.threads import in_saving_thread

MARKER = "fleet.1"
"""An object in each bucket, which holds the id of its fleet's store."""
_BOXES = schema.sandboxes
_OF_A_STATE = {"makeup", "architecture", "cpu_features", "memory", "taken"}


def image_owner(digest: str) -> str:
    return f"image {digest}"


def _stage_of(record: SandboxRecord) -> list[str | None]:
    return [record.saved, record.state]


def _about(manifest: Manifest) -> dict[str, object]:
    return manifest.model_dump(mode="json", include=_OF_A_STATE)


class SharedDepot(Depot):
    def __init__(
        self, host: Host, store: Store, buckets: Buckets, key: bytes, host_id: str
    ) -> None:
        super().__init__(host)
        self._store, self._buckets, self._host_id = store, buckets, host_id
        self.holdings = Holdings(store, buckets, key, host_id, host.home.scratch)
        self._region = host.config.node and host.config.node.region
        self._fetching = WeakValueDictionary[str, asyncio.Lock]()
        self._stages: dict[str, list[str | None]] = {}
        """What was last kept of each of this host's sandboxes."""
        self.last_used: dict[str, float] = {}

    async def take_stock(self) -> None:
        """Of what earlier servers left on this host."""
        home = self._host.home
        places = {it.name: it for top in (home.snapshots, home.sandboxes) for it in top.glob("*")}
        keys = list(places)
        for start in range(0, len(keys), 1000):
            for key, row in (await self.holdings.find_all(keys[start : start + 1000])).items():
                self.holdings.copies.learn(entries_of(row), places[key])
                self._stages |= {key: row.about["stage"]} if "stage" in row.about else {}

    async def check(self, region: str | None) -> None:
        await asyncio.to_thread(self._buckets[region].glance, MARKER)

    async def fetch_into(self, holding: Row, draft: Path, what: str) -> None:
        if holding.region not in (None, self._region):
            message = f"{what} is bound to the region {holding.region!r}"
            raise Elsewhere(message, Needs(region=holding.region))
        await self.holdings.fetch(holding, draft, what)

    async def _fetch(self, owner: str, target: Path, what: str) -> Row | None:
        """Unless it is here. None if it is not in the bucket either, or was here."""
        async with self._fetching.setdefault(owner, asyncio.Lock()):
            if target.exists() or not (holding := await self.holdings.find(owner)):
                return None
            async with self._host.saves.draft() as draft:
                await self.fetch_into(holding, draft, what)
                await in_saving_thread(lambda: publish(draft, target))
            self.holdings.copies.learn(entries_of(holding), target)
            return holding

    async def _keep_once(self, deposit: Deposit) -> None:
        """For what never changes, and which several hosts may have."""
        if deposit.folder.exists() and not await self.holdings.find(deposit.owner):
            async with self._store.turn(deposit.owner):
                if not await self.holdings.find(deposit.owner):
                    await self.holdings.keep(deposit)

    async def keep_image(self, digest: str) -> None:
        shelf, about = self._host.shelf, {"architecture": os.uname().machine}
        facts = await super().image_facts(digest)
        settings = facts.settings and facts.settings.model_dump(mode="json")
        more = {"is_built_in": not shelf.has(digest), "settings": settings}
        await self._keep_once(
            Deposit(image_owner(digest), shelf.path(digest).parent, None, {**about, **more})
        )

    async def fetch_image(self, digest: str) -> None:
        self.last_used[digest], host = time.time(), self._host
        if not host.shelf.path(digest).exists():
            if not (holding := await self.holdings.find(image_owner(digest))):
                raise ImageNotFoundError(
                    "the image's files have gone", "Pull, import or build it again."
                )
            is_built_in = holding.about["is_built_in"]
            target = host.assets.image(digest).parent if is_built_in else host.home.images / digest
            await self._fetch(holding.owner, target, "the image")

    async def has_image(self, digest: str) -> bool:
        return self._host.shelf.has(digest) or bool(await self.holdings.find(image_owner(digest)))

    async def image_facts(self, digest: str) -> ImageFacts:
        if not (holding := await self.holdings.find(image_owner(digest))):
            return await super().image_facts(digest)
        settings = holding.about["settings"]
        return ImageFacts(holding.size_bytes, settings and Settings.model_validate(settings))

    def _build(self, engine: str, digest: str) -> Deposit:
        return Deposit(f"build {digest}", self._host.assets.builds[engine] / digest)

    async def keep_makeup(self, makeup: Makeup) -> None:
        await self.keep_image(makeup.image)
        await self._keep_once(self._build(makeup.engine, makeup.build))

    async def fetch_makeup(self, makeup: Makeup) -> None:
        await self.fetch_image(makeup.image)
        await self._fetch_build(makeup.engine, makeup.build)

    async def _fetch_build(self, engine: str, digest: str) -> None:
        if not (build := self._build(engine, digest)).folder.exists():
            await self._fetch(build.owner, build.folder, "the engine")

    def _tools(self, need: Need) -> dict[str, Path]:
        assets = self._host.assets
        wanted = {
            assets.packer: need.packs,
            assets.viewer: need.viewer,
            assets.terminal: need.terminal,
        }
        return {f"tool {os.uname().machine} {it.name}": it for it in wanted if wanted[it]}

    async def provide(self, need: Need) -> None:
        if not self._host.setup.is_pending(need):
            return
        assets = self._host.assets
        (recipe, engine) = await self._store.write(partial(_pointers, need), lock=None)
        if need.recipe and recipe and not assets.built(need.recipe):
            await self.fetch_image(recipe)
            assets.mark_built(need.recipe, recipe)
        if need.engine and engine and not assets.fetched(need.engine.name):
            await self._fetch_build(need.engine.name, engine)
            assets.mark_fetched(need.engine.name, engine)
        for owner, folder in self._tools(need).items():
            await self._fetch(owner, folder, folder.name)

    async def share(self, need: Need) -> None:
        """As much of it as this host has set up."""
        assets = self._host.assets
        if image := need.recipe and assets.built(need.recipe):
            await self.keep_image(image)
        if build := need.engine and assets.fetched(need.engine.name):
            assert need.engine
            await self._keep_once(self._build(need.engine.name, build))
        for owner, folder in self._tools(need).items():
            await self._keep_once(Deposit(owner, folder))
        await self._store.write(partial(_pointers, need, offered=(image or None, build or None)))

    async def keep_saved(self, key: str, region: str | None) -> None:
        self.last_used[key], snapshots = time.time(), self._host.snapshots
        with snapshots.holding(key) as folder:
            await self.keep_makeup((manifest := snapshots.manifest(key)).makeup)
            await self.holdings.keep(Deposit(key, folder, region, _about(manifest)))

    async def fetch_saved(self, key: str) -> None:
        self.last_used[key], folder = time.time(), self._host.snapshots.folder(key)
        await self._fetch(key, folder, "the snapshot")
        try:
            manifest = self._host.saves.read_manifest(folder)
        except SnapshotUnusableError:
            return
        await self.fetch_makeup(manifest.makeup)

    async def time_of(self, snapshot: Row) -> float:
        holding = await self.holdings.find(snapshot.id)
        return float((holding and holding.about["taken"]) or snapshot.created)

    def _is_ours(self, key: str, connection: sa.Connection, **values: object) -> None:
        """A host that was cut off has no say in what is kept of a sandbox that has gone on."""
        ours = _BOXES.update().filter_by(id=key, host_id=self._host_id)
        if not connection.execute(ours.values(host_id=self._host_id, **values)).rowcount:
            raise ServerUnavailableError(f"sandbox {key} is no longer this host's", "Try again.")

    async def keep_volume(self, key: str, writer: str | None = None) -> None:
        self.last_used[key], volumes = time.time(), self._host.volumes
        folder, record = volumes.latest(key), volumes.record(key)
        if folder and record and record != (await self.volume_records([key])).get(key):
            (row,) = await self._store.read(schema.volumes.select().filter_by(id=key))
            guard = partial(self._is_ours, writer) if writer else None
            await self.holdings.keep(
                Deposit(key, folder, row.region, record.model_dump(), None, guard)
            )

    async def fetch_volume(self, key: str) -> None:
        self.last_used[key], volumes = time.time(), self._host.volumes
        async with self._fetching.setdefault(key, asyncio.Lock()):
            holding, here = await self.holdings.find(key), volumes.record(key)
            if not holding or (here and here.checksums == holding.about["checksums"]):
                return
            async with self._host.saves.draft() as draft:
                await self.fetch_into(holding, draft, "the volume")
                await in_saving_thread(lambda: volumes.publish(key, draft))
            await volumes.drop_the_old(key)
            self.holdings.copies.learn(entries_of(holding), volumes.latest(key) or draft)

    async def volume_records(self, keys: Sequence[str]) -> dict[str, VolumeRecord]:
        found = await self.holdings.find_all(keys)
        return {key: VolumeRecord.model_validate(row.about) for key, row in found.items()}

    async def keep_sandbox(self, sandbox: Sandbox) -> None:
        if self.is_kept(sandbox.id, record := sandbox.record):
            return
        stage, runs = _stage_of(record), record.state == "running"
        about = _about(self._host.saves.manifest(sandbox.saved)) if sandbox.saved else {}
        about |= {"stage": stage, "makeup": record.makeup.model_dump(mode="json")}
        rows = await self._store.read(sa.select(_BOXES.c.region).filter_by(id=sandbox.id))
        guard = partial(self._is_ours, sandbox.id, is_stored=bool(record.resting))
        # What one that runs has beside its saved state is still being written.
        only = [RECORD, record.saved or ""] if runs else None
        await self.keep_makeup(record.makeup)
        region = rows[0].region if rows else None
        await self.holdings.keep(Deposit(sandbox.id, sandbox.folder, region, about, only, guard))
        self._stages[sandbox.id] = stage

    def note_arrival(self, key: str, holding: Row) -> None:
        self._stages[key] = holding.about["stage"]
        self.holdings.copies.learn(entries_of(holding), self._host.home.sandboxes / key)

    def is_kept(self, key: str, record: SandboxRecord) -> bool:
        return self._stages.get(key) == _stage_of(record)

    def forget(self, key: str) -> None:
        self._stages.pop(key, None)
        self.last_used.pop(key, None)

    async def sizes(self) -> dict[str, int]:
        rows = await self._store.read(
            sa.select(*TABLE.c["owner", "size_bytes"]).where(TABLE.c.is_whole)
        )
        return {owner.removeprefix(image_owner("")): size for owner, size in rows}

    async def drop(self, key: str, was_only_here: bool = False) -> None:
        if key in self._stages or not was_only_here:
            await self.holdings.drop(TABLE.c.owner == key)
        if not was_only_here:
            await self._store.changes.tell("dropped", key)
        self.forget(key)


def _pointers(
    need: Need, connection: sa.Connection, offered: tuple[str | None, str | None] = (None, None)
) -> list[str | None]:
    """The digests of the fleet's image and engine for it. The first that is offered stays."""
    names = [
        need.recipe and f"{need.recipe.name}-{need.recipe.digest}",
        need.engine and need.engine.name,
    ]
    found = []
    for name, digest in zip(names, offered, strict=True):
        had = name and mark(connection, key := f"set-up.{os.uname().machine}.{name}")
        if name and digest and not had:
            set_mark(connection, key, digest)
        found.append(had or None)
    return found
