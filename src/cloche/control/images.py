"""A team's names for root images, and what keeps each from being removed."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from cloche.control import paging, schema
from cloche.control.access import Caller
from cloche.control.depot import Depot
from cloche.control.ids import is_id, new_id
from cloche.control.store import Row, Store
from cloche.errors import ImageNotFoundError, InUseError, InvalidArgumentError, LimitError
from cloche.host.host import Host
from cloche.host.imaging.library import Made
from cloche.images.recipes import LAYERS, RECIPES, Layer, Recipe
from cloche.images.references import Reference
from cloche.system.threads import in_thread

MAX_IMAGES = 10_000
_TABLE = schema.images
_USERS = (schema.sandboxes, schema.snapshots, schema.templates)


@dataclass(frozen=True)
class Pruned:
    images: list[str]
    freed_bytes: int


def recipe_named(text: str) -> Recipe | None:
    return RECIPES.get(text.strip().lower().removesuffix(":latest"))


def layer_named(text: str) -> Layer | None:
    return LAYERS.get(text.strip().lower().removesuffix(":latest"))


def name_to_give(text: str) -> str:
    reference = Reference.parse(text)
    if reference.digest or is_id(text) or (reference.plain_name or "") in RECIPES:
        why = "it is a built-in image's, or has a digest or the form of an id"
        raise InvalidArgumentError(f"an image can't be named {text!r}: {why}")
    return str(reference)


def _users_in(connection: sa.Connection, team_id: str) -> dict[str, list[str]]:
    users = defaultdict(list)
    for table in _USERS:
        query = sa.select(table.c.image_digest, table.c.id, table.c.name)
        for digest, key, name in connection.execute(query.where(table.c.team_id == team_id)):
            users[digest].append(name or key)
    return users


class Images:
    def __init__(self, store: Store, host: Host, depot: Depot) -> None:
        self._store, self._host, self.depot = store, host, depot

    async def look_up(self, caller: Caller, text: str) -> Row | None:
        try:
            named = (
                _TABLE.c.id == text if is_id(text) else _TABLE.c.name == str(Reference.parse(text))
            )
        except InvalidArgumentError as error:
            raise ImageNotFoundError(error.message, error.hint) from None
        return next(iter(await self._store.read(self._of(caller).where(named))), None)

    async def find(self, caller: Caller, text: str) -> Row:
        if row := await self.look_up(caller, text):
            return row
        raise ImageNotFoundError(f"there is no image {text!r} here")

    async def page(
        self, caller: Caller, after: str | None, limit: int
    ) -> tuple[list[Row], str | None]:
        if after and not is_id(after):
            raise InvalidArgumentError("the cursor is not from this list")
        query = self._of(caller).where(_TABLE.c.id > (after or "")).order_by(_TABLE.c.id)
        rows = await self._store.read(query.limit(limit + 1))
        return paging.cut(rows, limit, lambda row: row.id)

    def _of(self, caller: Caller) -> sa.Select[tuple[object, ...]]:
        return sa.select(_TABLE).where(_TABLE.c.team_id == caller.team_id)

    async def users(self, caller: Caller) -> dict[str, list[str]]:
        """The sandboxes, snapshots and templates that need each digest."""
        return await self._store.write(
            lambda connection: _users_in(connection, caller.team_id), lock=None
        )

    async def recall(self, caller: Caller, key: str) -> str | None:
        rows = await self._store.read(self._of(caller).where(_TABLE.c.content_key == key))
        return str(rows[0].image_digest) if rows else None

    async def name(self, caller: Caller, name: str | None, origin: str, made: Made) -> Row:
        """What had the name stays, with none, if something needs it."""
        values = {"origin": origin, "image_digest": made.digest, "content_key": made.key}
        values |= {"manifest_digest": made.manifest_digest} if made.manifest_digest else {}

        def put(connection: sa.Connection) -> tuple[Row, bool]:
            rows = connection.execute(self._of(caller)).all()
            for row in rows:
                if (row.name, row.image_digest) == (name, made.digest):
                    change = _TABLE.update().where(_TABLE.c.id == row.id).values(values)
                    return connection.execute(change.returning(_TABLE)).one(), False
            if old := next((row for row in rows if name and row.name == name), None):
                is_needed = bool(_needed_by(connection, old, rows))
                fate = _TABLE.update().values(name=None) if is_needed else _TABLE.delete()
                connection.execute(fate.where(_TABLE.c.id == old.id))
            elif len(rows) >= MAX_IMAGES:
                raise LimitError(f"the team has {MAX_IMAGES} images", "Remove some.")
            fresh = {"id": new_id("im"), "team_id": caller.team_id, "created": time.time()}
            own = {"name": name, "key_id": caller.key_id}
            added = _TABLE.insert().values(fresh | values | own).returning(_TABLE)
            return connection.execute(added).one(), bool(old)

        await self.depot.keep_image(made.digest)
        row, has_replaced = await self._store.write(put, durable=True)
        if has_replaced:
            await self._collect()
        return row

    async def remove(self, caller: Caller, text: str) -> None:
        if recipe_named(text):
            raise InUseError(f"the image {text!r} is built in", "Only your own can be removed.")
        row = await self.find(caller, text)

        def remove(connection: sa.Connection) -> None:
            if users := _needed_by(connection, row, connection.execute(self._of(caller)).all()):
                more = f" and {len(users) - 5} more" * (len(users) > 5)
                raise InUseError(f"the image {text!r} is needed by {', '.join(users[:5])}{more}")
            connection.execute(_TABLE.delete().where(_TABLE.c.id == row.id))

        await self._store.write(remove, durable=True)
        await self._collect()

    async def prune(self, caller: Caller, *, named_too: bool) -> Pruned:
        """Images that nothing needs, and the team's cache of steps."""
        held = self._host.shelf.held()

        def remove(connection: sa.Connection) -> list[str]:
            needed = held.union(_users_in(connection, caller.team_id))
            rows = connection.execute(self._of(caller)).all()
            gone = [r for r in rows if r.image_digest not in needed and (named_too or _is_spare(r))]
            connection.execute(_TABLE.delete().where(_TABLE.c.id.in_([row.id for row in gone])))
            return [row.name or row.id for row in gone]

        names = await self._store.write(remove, durable=True)
        cached = await in_thread(lambda: self._host.library.cache.trim(0, caller.team_id))
        return Pruned(names, cached + await self._collect())

    async def needed(self) -> set[str]:
        every = sa.union(*(sa.select(table.c.image_digest) for table in (_TABLE, *_USERS)))
        return {row[0] for row in await self._store.read(sa.select(every.subquery()))}

    async def _collect(self) -> int:
        """A root image goes when no row of any team needs it, and no request holds it."""
        held = self._host.shelf.held()
        gone = await self._host.shelf.keep_only(await self.needed() | held)
        for digest in gone:
            await self._host.pools.forget(digest)
        return sum(gone.values())


def _is_spare(row: Row) -> bool:
    """The SDK imports a path again when its image has gone."""
    return not row.name or row.name.startswith("imported/")


def _needed_by(connection: sa.Connection, row: Row, all_rows: Sequence[Row]) -> list[str]:
    """Nothing, if the team has the same root image under another row."""
    if any(each.image_digest == row.image_digest and each.id != row.id for each in all_rows):
        return []
    return _users_in(connection, row.team_id)[row.image_digest]
