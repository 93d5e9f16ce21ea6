"""Snapshots: taken on request or on an interval, compared, sent out and taken in."""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncGenerator
from pathlib import Path

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.deadlines import Deadlines
from cloche.control.images import Images
from cloche.control.lifecycle_options import AutoSnapshots
from cloche.control.networks import Networks, Terms
from cloche.control.registry import Kind, Registry, Request
from cloche.control.store import Row, Store
from cloche.control.surroundings import Surroundings
from cloche.control.turns import Turns
from cloche.errors import SnapshotNotFoundError, SnapshotUnusableError
from cloche.host import diffs, exports, imports
from cloche.host.host import Host
from cloche.host.imaging.library import Made
from cloche.host.makeup import Makeup
from cloche.host.sandbox import Sandbox
from cloche.host.saves import Manifest
from cloche.host.snapshots import Wish
from cloche.network.policy.document import PACKAGES, Policy
from cloche.system.storage import remove_tree
from cloche.system.threads import batches

_TABLE = schema.snapshots
_KIND = Kind(_TABLE, "snapshot", "sn", SnapshotNotFoundError, "ready", durable=True)


def _columns(manifest: Manifest) -> dict[str, object]:
    """From the host, since a sandbox can have changed its size while a request waited."""
    makeup: Makeup = manifest.makeup
    own = manifest.model_dump(include={"memory", "size_bytes", "added_bytes"})
    return own | vars(makeup.size) | makeup.model_dump(include={"engine", "init", "nested"})


class Saving:
    def __init__(
        self,
        store: Store,
        host: Host,
        fleet: Surroundings,
        turns: Turns,
        networks: Networks,
        images: Images,
    ) -> None:
        self._store, self._host, self._turns = store, host, turns
        self._networks, self._images = networks, images
        self._fleet, self._depot = fleet, fleet.depot
        self.registry = Registry(store, _KIND, fleet.host_id, self._free)
        self.ages = Deadlines(
            store,
            _TABLE,
            lambda row: self.registry.delete(row.id),
            lambda: sa.literal(fleet.is_steward),
        )

    async def _free(self, key: str) -> None:
        await self._depot.drop(key)
        await self._host.snapshots.delete(key)

    async def recover(self) -> None:
        await self.registry.sweep()
        self.ages.start()

    async def page(
        self, caller: Caller, sandbox_id: str | None, after: str | None, limit: int
    ) -> tuple[list[Row], str | None]:
        conditions = [] if sandbox_id is None else [_TABLE.c.sandbox_id == sandbox_id]
        return await self.registry.page(caller, after, limit, *conditions)

    async def _of(self, sandbox_id: str, *conditions: sa.ColumnElement[bool]) -> list[Row]:
        """The newest first."""
        query = sa.select(_TABLE).where(_TABLE.c.sandbox_id == sandbox_id, *conditions)
        return await self._store.read(query.order_by(_TABLE.c.created.desc()))

    async def earlier(self, sandbox_id: str) -> list[str]:
        """The snapshots that its next save is likely to have most in common with."""
        rows = await self._of(sandbox_id, _TABLE.c.state == "ready")
        newest = [row.id for row in (*rows[:1], *[each for each in rows if each.memory][:1])]
        boxes = schema.sandboxes
        origin = sa.select(boxes.c.snapshot_id).where(boxes.c.id == sandbox_id)
        return list(dict.fromkeys(newest)) or [r[0] for r in await self._store.read(origin) if r[0]]

    async def newest_first(self, sandbox_id: str) -> list[tuple[float, Row]]:
        """Its snapshots, with the times of their states."""
        rows = await self._of(sandbox_id, _TABLE.c.state == "ready")
        return sorted([(await self._depot.time_of(it), it) for it in rows], key=lambda it: -it[0])

    async def last_states(self, sandbox: Sandbox) -> AsyncGenerator[tuple[Path, Manifest]]:
        """What it could come back from, the newest first. A rewind has made its own the newest."""
        states: list[tuple[float, Row | None]] = [*await self.newest_first(sandbox.id)]
        states[:0] = [(sandbox.record.saved_at, None)] if sandbox.saved else []
        for moment, row in sorted(states, key=lambda each: -each[0]):
            try:
                if row:
                    await self._depot.fetch_saved(row.id)
                folder = self._host.snapshots.folder(row.id) if row else sandbox.saved
                assert folder
                about = self._host.saves.manifest(folder)
            except SnapshotUnusableError:
                continue
            about.taken = about.taken or moment
            yield folder, about

    async def take(self, request: Request, source: Row, memory: bool, **values: object) -> Row:
        async def save(key: str) -> Manifest:
            wish = Wish(
                memory, await self.earlier(source.id), will_be_used="automatic" not in values
            )
            return await self._host.snapshot(source.id, self._host.snapshots.folder(key), wish)

        async def make(ids: list[str]) -> dict[str, object]:
            await self._depot.check(source.region)
            manifest = await self._turns.take(source.id, lambda: save(ids[0]))
            await self._depot.keep_saved(ids[0], source.region)
            return _columns(manifest)

        values |= schema.makeup_of(source) | self._networks.terms_of(source.id).columns()
        values |= {"memory": memory, "sandbox_id": source.id, "size_bytes": 0}
        return (await self.registry.create(request, values, make))[0]

    async def take_automatic(self, source: Row, settings: AutoSnapshots) -> None:
        """Old ones go only once the new one is safe."""

        async def work() -> None:
            expiry = settings.max_age and time.time() + settings.max_age
            request = Request(Caller(source.team_id, key_id=source.key_id), None, None)
            await self.take(request, source, settings.memory, automatic=True, expires_at=expiry)
            self.ages.review()
            await self.trim(source.id, settings.keep)

        await self.registry.tasks.finish(work())

    async def trim(self, sandbox_id: str, keep: int, *, of_all: bool = False) -> None:
        """Of its automatic ones, by default. With none to keep, one being made is waited for."""
        rows = await self._of(sandbox_id, sa.true() if of_all else _TABLE.c.automatic)
        for row in [each for each in rows if each.state == "ready" or not keep][keep:]:
            await self.registry.once_made(row.id)
            await self.registry.delete(row.id)

    async def diff(
        self, sandbox_id: str, snapshot: Row, under: str, patch: bool
    ) -> AsyncGenerator[list[diffs.Change]]:
        host, wish = self._host, Wish(False, [snapshot.id], keeps_profile=False)
        await self._depot.fetch_saved(snapshot.id)
        async with (
            host.snapshots.borrowed(snapshot.id, False) as (_, then),
            host.saves.draft() as work,
        ):

            async def save() -> None:
                try:
                    await host.snapshot(sandbox_id, work / "now", wish)
                finally:
                    if has_left:
                        await remove_tree(work)

            has_left = False
            try:
                await self._turns.take(sandbox_id, save)
            finally:
                has_left = True
            changes = diffs.between(host.saves, host.shelf, then, work / "now", work, under, patch)
            async with contextlib.aclosing(changes):
                async for batch in changes:
                    yield batch

    async def export(self, row: Row, memory: bool) -> AsyncGenerator[bytes]:
        await self._depot.fetch_saved(row.id)
        async with self._host.snapshots.borrowed(row.id, memory) as (about, folder):
            with self._host.shelf.holding(about.makeup.image) as digest:
                header = exports.Header.of(about, row.image, memory)
                pieces = batches(exports.pieces(header, folder, self._host.shelf.path(digest)))
                async with contextlib.aclosing(pieces):
                    async for piece in pieces:
                        yield piece

    async def take_in(
        self,
        caller: Caller,
        upload: str,
        name: str | None,
        memory: bool,
        key: str | None,
        region: str | None,
    ) -> Row:
        """The copy has the default policy and no secrets, whatever its source had."""
        self._fleet.check_region(region, is_here=True)
        host, request = self._host, Request(caller, key, [upload, name, memory])
        if earlier := await self.registry.made_for(request):
            return earlier
        async with (
            host.library.uploads.taken(caller.team_id, upload) as file,
            imports.opened(host, file, memory) as found,
        ):
            about, digest = found.header.manifest, found.header.manifest.makeup.image

            async def make(ids: list[str]) -> dict[str, object]:
                sealed = await host.saves.seal(found.folder, host.snapshots.folder(ids[0]), about)
                if await found.keep_image():
                    await self._images.name(caller, None, "archive", Made(digest, f"root:{digest}"))
                await self._depot.keep_saved(ids[0], region)
                return _columns(sealed) | {"region": region}

            values = _columns(about) | Terms(Policy.parse(PACKAGES), ()).columns()
            values |= {"name": name, "image": found.header.image, "image_digest": digest}
            with host.shelf.holding(digest):
                return (await self.registry.create(request, values | {"sandbox_id": ""}, make))[0]
