"""Folders in the buckets. Equal files of a region share an object, which goes with the last.

An object's name is never used again, so none is removed just as another host comes to need it.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.fleet import folders
from cloche.control.fleet.buckets import Buckets
from cloche.control.fleet.folders import Copies, Entry
from cloche.control.ids import new_id
from cloche.control.store import NOT_TAKEN, Lock, Row, Store
from cloche.errors import ServerUnavailableError, SnapshotUnusableError
from cloche.system import sparse
from cloche.system.checksums import remembered
from cloche.system.sealed_files import DamagedError, sealed, unsealed
from cloche.system.storage import draft_folder
from cloche.system.tasks import all_settled
from cloche.system.threads import in_saving_thread

TABLE, _OBJECTS, _PARTS = schema.holdings, schema.objects, schema.parts
_USING, _COLLECTING = Lock("objects", is_shared=True), Lock("objects")
_AT_ONCE, _BATCH, _LONGEST_UPLOAD = 4, 500, 6 * 3600


@dataclass(frozen=True)
class Deposit:
    """`only` names what is taken at the folder's top. `guard` may refuse it at the last."""

    owner: str
    folder: Path
    region: str | None = None
    about: Mapping[str, object] = field(default_factory=dict)
    only: Collection[str] | None = None
    guard: Callable[[sa.Connection], object] | None = None


def entries_of(holding: Row) -> list[Entry]:
    return [Entry(*each) for each in holding.files]


def _name(object_id: str) -> str:
    return f"objects/{object_id[-2:]}/{object_id}"


async def _a_few_at_once(works: Iterable[Callable[[], object]]) -> None:
    async def worker() -> None:
        for work in waiting:
            try:
                await in_saving_thread(work)
            except BaseException:
                list(waiting)
                raise

    waiting = iter(works)
    await all_settled(worker() for _ in range(_AT_ONCE))


class Holdings:
    def __init__(
        self, store: Store, buckets: Buckets, key: bytes, host_id: str, scratch: Path
    ) -> None:
        self._store, self._buckets, self._key = store, buckets, key
        self._host_id, self._scratch, self.copies = host_id, scratch, Copies()
        self.fetched_bytes = 0

    async def find(self, owner: str) -> Row | None:
        return (await self.find_all([owner])).get(owner)

    async def find_all(self, owners: Collection[str]) -> dict[str, Row]:
        query = sa.select(TABLE).where(TABLE.c.is_whole, TABLE.c.owner.in_(owners))
        return {row.owner: row for row in await self._store.read(query.order_by(TABLE.c.id))}

    async def keep(self, deposit: Deposit) -> None:
        """In place of what its owner had."""
        key, bucket = new_id("hd"), self._buckets[deposit.region]
        async with draft_folder(self._scratch) as aside:
            listing = partial(folders.list_folder, deposit.folder, deposit.only, aside / "small")
            entries, size = await in_saving_thread(listing)

            def send(entry: Entry) -> None:
                runs = sparse.runs_of(
                    deposit.folder / entry.path if entry.path else aside / "small"
                )
                bucket.put(_name(entry.object_id), sealed(runs, self._key, entry.object_id))

            try:
                beginning = partial(self._begin, key, deposit, entries, size)
                lacking = await self._store.write(beginning, lock=_USING)
                await _a_few_at_once(partial(send, each) for each in lacking)
                await self._store.write(partial(self._finish, key, deposit, lacking), lock=_USING)
            except BaseException:
                removal = TABLE.delete().filter_by(id=key, is_whole=False)
                with contextlib.suppress(*NOT_TAKEN):
                    await asyncio.shield(self._store.write(lambda c: c.execute(removal), lock=None))
                raise
        self.copies.learn(entries, deposit.folder)

    def _begin(
        self, key: str, deposit: Deposit, entries: list[Entry], size: int, connection: sa.Connection
    ) -> list[Entry]:
        """Returns those that have to be sent."""
        wanted = {it.checksum: it for it in entries}
        own = {"region": deposit.region, "created": time.time()}
        there = sa.select(*_OBJECTS.c["checksum", "id"]).filter_by(
            state="whole", region=deposit.region
        )
        ids = dict(connection.execute(there.where(_OBJECTS.c.checksum.in_(wanted))).tuples().all())
        lacking = [
            it._replace(object_id=new_id("ob")) for it in wanted.values() if it.checksum not in ids
        ]
        ids |= {each.checksum: each.object_id for each in lacking}
        if fresh := [
            {"id": it.object_id, "checksum": it.checksum, "state": "sending"} for it in lacking
        ]:
            connection.execute(_OBJECTS.insert(), [own | each for each in fresh])
        values = {"id": key, "owner": deposit.owner, "host_id": self._host_id, "is_whole": False}
        files = [each._replace(object_id=ids[each.checksum]) for each in entries]
        connection.execute(
            TABLE.insert(),
            {**own, **values, "size_bytes": size, "about": deposit.about, "files": files},
        )
        connection.execute(
            _PARTS.insert(), [{"holding_id": key, "object_id": it} for it in ids.values()]
        )
        return lacking

    def _finish(
        self, key: str, deposit: Deposit, sent: list[Entry], connection: sa.Connection
    ) -> None:
        if deposit.guard:
            deposit.guard(connection)
        are_sent = _OBJECTS.c.id.in_([each.object_id for each in sent])
        connection.execute(_OBJECTS.update().where(are_sent).values(state="whole"))
        connection.execute(TABLE.delete().filter_by(owner=deposit.owner, is_whole=True))
        if not connection.execute(TABLE.update().filter_by(id=key).values(is_whole=True)).rowcount:
            raise ServerUnavailableError("it was deleted, or its host was lost", "Try again.")

    async def fetch(self, holding: Row, draft: Path, what: str) -> None:
        """Into an empty folder. Each file has passed its checksum when this returns."""
        bucket, (small, *large), damaged = self._buckets[holding.region], entries_of(holding), []

        def receive(entry: Entry, path: Path) -> None:
            if self.copies.link(entry, path):
                return
            try:
                pieces = bucket.get(_name(entry.object_id))
                sparse.write_runs(unsealed(pieces, self._key, entry.object_id), path)
                if remembered(path, entry.checksum) != entry.checksum:
                    raise DamagedError("its checksum is wrong")
            except (DamagedError, FileNotFoundError) as error:
                damaged.append(entry.object_id)
                why = error if isinstance(error, DamagedError) else "it is missing"
                place = f"{_name(entry.object_id)} in the bucket {bucket.name!r}"
                hint = "Put that object back from a backup of the bucket."
                raise SnapshotUnusableError(f"{what} is damaged, at {place}: {why}", hint) from None
            self.fetched_bytes += path.stat().st_blocks * 512
            if entry.path:
                path.chmod(entry.mode)

        for each in large:
            (draft / each.path).parent.mkdir(parents=True, exist_ok=True)
        try:
            async with draft_folder(self._scratch) as aside:
                places = [(small, aside / "small"), *((it, draft / it.path) for it in large)]
                await _a_few_at_once(partial(receive, *each) for each in places)
                await in_saving_thread(lambda: folders.unpack(aside / "small", small.mode, draft))
        finally:
            if damaged:
                # So that nothing new comes to share it.
                change = (
                    _OBJECTS.update().where(_OBJECTS.c.id.in_(damaged)).filter_by(state="whole")
                )
                await self._store.write(
                    lambda c: c.execute(change.values(state="damaged")), lock=_USING
                )

    async def drop(self, *conditions: sa.ColumnElement[bool]) -> None:
        await self._store.write(lambda c: c.execute(TABLE.delete().where(*conditions)), lock=None)

    async def collect(self) -> None:
        """Removes the objects that no holding has. A bucket that is away holds up no other."""
        await all_settled(map(self._collect, self._buckets.by_region))

    async def _collect(self, region: str | None) -> None:
        is_unused = ~sa.exists().where(_PARTS.c.object_id == _OBJECTS.c.id)
        is_at_rest = (_OBJECTS.c.state != "sending") | (
            _OBJECTS.c.created < time.time() - _LONGEST_UPLOAD
        )
        unused = sa.select(_OBJECTS.c.id).where(is_unused, is_at_rest).filter_by(region=region)
        while ids := [row.id for row in await self._store.read(unused.limit(_BATCH))]:
            doom = _OBJECTS.update().where(_OBJECTS.c.id.in_(ids), is_unused).values(state="going")
            rows = await self._write(doom.returning(_OBJECTS.c.id), _COLLECTING)
            if going := [row.id for row in rows]:
                await in_saving_thread(partial(self._buckets[region].delete, *map(_name, going)))
                removal = _OBJECTS.delete().where(_OBJECTS.c.id.in_(going))
                await self._write(removal.returning(_OBJECTS.c.id), None)

    def _write(self, change: sa.Executable, lock: Lock | None) -> Awaitable[list[Row]]:
        return self._store.write(lambda connection: list(connection.execute(change)), lock=lock)
