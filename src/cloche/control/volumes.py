"""Volumes: who has each, which is one writer or any number of readers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.lifecycle_options import CopyOptions, MountOptions
from cloche.control.registry import Kind, Registry, Request
from cloche.control.store import Row, Store
from cloche.control.surroundings import Surroundings
from cloche.errors import (
    ForbiddenError,
    InUseError,
    InvalidArgumentError,
    LimitError,
    UnsupportedError,
    VolumeNotFoundError,
)
from cloche.host.host import Host
from cloche.host.makeup import MAX_MOUNTS, Makeup, Mount

_TABLE, _HELD, _BOXES = schema.volumes, schema.attachments, schema.sandboxes
_KIND = Kind(_TABLE, "volume", "vo", VolumeNotFoundError, "ready", durable=True)
_HOLDERS = sa.select(_HELD, sa.func.coalesce(_BOXES.c.name, _BOXES.c.id).label("holder")).join(
    _BOXES
)


@dataclass(frozen=True)
class Wanted:
    """A new sandbox's mounts, and the rows of the volumes among them, by path."""

    mounts: tuple[Mount, ...]
    volumes: dict[str, Row]
    copies: frozenset[str] = frozenset()

    @property
    def held(self) -> dict[str, Row]:
        return {path: row for path, row in self.volumes.items() if path not in self.copies}


def mounts_column(makeup: Makeup, volumes: Mapping[str, Row]) -> dict[str, object]:
    """One that names neither a volume nor a folder is a copy, and the sandbox's own."""
    names = {path: row.name for path, row in volumes.items()}
    return {
        each.path: {"volume": names.get(each.path), **each.model_dump(exclude={"path"})}
        for each in makeup.mounts
    }


class Volumes:
    def __init__(self, store: Store, host: Host, fleet: Surroundings) -> None:
        self._store, self._host, self._fleet, self._depot = store, host, fleet, fleet.depot
        self.registry = Registry(store, _KIND, fleet.host_id, self._free)
        self._written: dict[str, dict[str, str]] = defaultdict(dict)

    async def _free(self, key: str) -> None:
        await self._depot.drop(key)
        await self._host.volumes.delete(key)

    async def recover(self) -> None:
        await self.registry.sweep()
        await self.take_up(_BOXES.c.host_id == self._fleet.host_id)

    async def take_up(self, sandboxes: sa.ColumnElement[bool]) -> None:
        for row in await self._store.read(_HOLDERS.where(~_HELD.c.read_only, sandboxes)):
            self._written[row.sandbox_id][row.path] = row.volume_id

    def being_written(self) -> set[str]:
        return {key for each in self._written.values() for key in each.values()}

    async def create(
        self,
        caller: Caller,
        name: str,
        size_mib: int | None,
        key: str | None,
        region: str | None = None,
    ) -> Row:
        self._fleet.check_region(region)
        size = self._host.capacity.size({"disk_mib": size_mib} if size_mib else {}).disk_mib
        request = Request(caller, key, [name, size_mib, *filter(None, [region])])
        values = {"name": name, "size_mib": size, "region": region}
        return (await self.registry.create(request, values))[0]

    async def copy(self, caller: Caller, source: Row, name: str) -> Row:
        async def make(ids: list[str]) -> None:
            await self._depot.fetch_volume(source.id)
            await self._host.volumes.copy(source.id, ids[0])
            await self._depot.keep_volume(ids[0])

        values = {"name": name, "size_mib": source.size_mib, "region": source.region}
        return (await self.registry.create(Request(caller, None, None), values, make))[0]

    async def resize(self, caller: Caller, reference: str, size_mib: int) -> Row:
        self._host.capacity.size({"disk_mib": size_mib})
        row = await self.registry.find_made(caller, reference)
        await self._change_unless_held(row, size_mib=size_mib)
        return await self.registry.find(caller, row.id)

    async def delete(self, caller: Caller, reference: str) -> None:
        row = await self.registry.find(caller, reference)
        await self._change_unless_held(row, state="deleting")
        await self.registry.delete(row.id)

    async def _change_unless_held(self, row: Row, **values: object) -> None:
        def change(connection: sa.Connection) -> None:
            if held := connection.execute(_HOLDERS.where(_HELD.c.volume_id == row.id)).all():
                raise InUseError(f"the volume {row.name!r} is mounted in {_listed(held)}")
            connection.execute(_TABLE.update().where(_TABLE.c.id == row.id).values(values))

        await self._store.write(change, durable=True)
        self.registry.forget(row.id)

    async def holders(self, ids: Sequence[str]) -> dict[str, list[Row]]:
        found = defaultdict(list)
        for row in await self._store.read(_HOLDERS.where(_HELD.c.volume_id.in_(ids))):
            found[row.volume_id].append(row)
        return found

    async def wanted(self, caller: Caller, team: str, given: Mapping[str, MountOptions]) -> Wanted:
        """`team` is the name of the caller's."""
        if len(given) > MAX_MOUNTS:
            raise LimitError(f"a sandbox can have {MAX_MOUNTS} volumes and host folders")
        mounts, rows = [], {}
        for text, each in given.items():
            path = text.rstrip("/") or text
            if each.volume is not None and each.folder is None:
                caller.require("volumes:read" if each.read_only else "volumes:write")
                rows[path] = row = await self.registry.find_made(caller, each.volume)
                own = {"read_only": bool(each.read_only), "size_mib": row.size_mib}
            elif each.folder is not None and each.volume is None:
                self.check_folder(caller, team, each.read_only is not False)
                found = self._host.folders.check(each.folder, each.read_only is not False)
                own = {"read_only": found.read_only, "folder": str(found.path)}
            else:
                raise InvalidArgumentError(f"{text[:200]!r} needs a volume or a folder, not both")
            mounts.append(Mount.model_construct(path=path, **own))
        copies = (path.rstrip("/") for path, each in given.items() if isinstance(each, CopyOptions))
        return Wanted(tuple(mounts), rows, frozenset(copies))

    def check_folder(self, caller: Caller, team: str, read_only: bool) -> None:
        caller.require("volumes:read" if read_only else "volumes:write")
        if not self._fleet.is_alone:
            hint = "Use a volume, or upload the files."
            raise UnsupportedError("a fleet's sandboxes can't mount a folder of the host's", hint)
        if team not in map(str.lower, self._host.config.mounts.teams):
            hint = "The operator can add it to mounts.teams in config.toml."
            raise ForbiddenError(f"the team {team!r} may not mount host folders", hint)

    def check_inherited(self, caller: Caller, team: str, makeup: Makeup) -> None:
        """A fork, a snapshot and a template bring their host folders with them."""
        for each in makeup.mounts:
            if each.folder:
                self.check_folder(caller, team, each.read_only)

    async def attach(self, sandbox_id: str, wanted: Wanted) -> None:
        """Until the sandbox's row goes."""
        mounts = [each for each in wanted.mounts if each.path in wanted.held]

        def claim(connection: sa.Connection) -> None:
            for mount in mounts:
                row = wanted.volumes[mount.path]
                if (
                    connection.scalar(sa.select(_TABLE.c.state).where(_TABLE.c.id == row.id))
                    != "ready"
                ):
                    raise VolumeNotFoundError(f"the volume {row.name!r} has been deleted")
                held = connection.execute(_HOLDERS.where(_HELD.c.volume_id == row.id)).all()
                if held and not (mount.read_only and held[0].read_only):
                    doing = "read" if held[0].read_only else "written"
                    raise InUseError(
                        f"the volume {row.name!r} is being {doing} by {_listed(held)}",
                        "It can have one writer, or many readers. Delete those that have it.",
                    )
                own = {"sandbox_id": sandbox_id, "volume_id": row.id}
                connection.execute(
                    _HELD.insert(), own | mount.model_dump(include={"path", "read_only"})
                )

        if mounts:
            await self._store.write(claim, durable=True)
        for mount in (each for each in mounts if not each.read_only):
            self._written[sandbox_id][mount.path] = wanted.volumes[mount.path].id
        for row in wanted.volumes.values():
            await self._depot.fetch_volume(row.id)

    def is_writer(self, sandbox_id: str) -> bool:
        return sandbox_id in self._written

    def forget(self, sandbox_id: str) -> None:
        self._written.pop(sandbox_id, None)

    async def hand_back(self, sandbox_id: str) -> None:
        """Its volumes become what it has saved. Precondition: it has, and this is its turn."""
        if written := self._written.get(sandbox_id):
            sandbox = self._host.sandbox(sandbox_id)
            saved = await self._host.resting.with_files(sandbox)
            # So that no recovery takes the writer back to before its volumes.
            await self._depot.keep_sandbox(sandbox)
            for number, mount in sandbox.record.makeup.volumes().items():
                if mount.path in written:
                    await self._host.volumes.keep(written[mount.path], saved, number)
                    await self._depot.keep_volume(written[mount.path], sandbox_id)


def _listed(held: Sequence[Row]) -> str:
    return ", ".join(row.holder for row in held[:5]) + f" and {len(held) - 5} more" * (
        len(held) > 5
    )
