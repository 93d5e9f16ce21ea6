"""Ports of the host that lead straight to a sandbox's, with no credential asked."""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import logging
import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import sqlalchemy as sa

from cloche.config.doors import PublishSettings
from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.places import Places
from cloche.control.reach import Reach
from cloche.control.store import Row, Store
from cloche.errors import ClocheError, LimitError, SandboxNotFoundError
from cloche.network.doors import Door
from cloche.network.pipes import Pipe, join_and_close
from cloche.system.tasks import to_its_end

MAX_PUBLISHED = 64
_TABLE = schema.published
log = logging.getLogger(__name__)


@dataclass
class Published:
    """`error` says why it has no door, after a restart."""

    row: Row
    door: Door | None = None
    error: str | None = None
    peers: dict[asyncio.Task[object], str] = field(default_factory=dict)

    def allows(self, peer: str) -> bool:
        address, ranges = ipaddress.ip_address(peer.partition("%")[0]), self.row.allow_from
        return not ranges or any(address in ipaddress.ip_network(each) for each in ranges)


class Publishing:
    def __init__(self, store: Store, host_id: str, settings: PublishSettings, reach: Reach) -> None:
        self._store, self._host_id, self._reach = store, host_id, reach
        self._places = Places(settings)
        self._all: dict[str, dict[int, Published]] = {}
        self._changing = asyncio.Lock()

    async def recover(self) -> None:
        ours = (each.c.host_id == self._host_id for each in (_TABLE, schema.sandboxes))
        for row in await self._store.read(sa.select(_TABLE).join(schema.sandboxes).where(*ours)):
            try:
                self._open(row, self._places.at(row.address, row.host_port, bool(row.dedicated)))
            except ClocheError as error:
                log.warning("port %d of %s: %s", row.port, row.sandbox_id, error.message)
                lost = Published(row, error=error.message)
                self._all.setdefault(row.sandbox_id, {})[row.port] = lost

    async def take_over(self, sandbox: Row) -> None:
        """From another host. Its ports get this one's address."""
        for row in await self._store.read(_TABLE.select().filter_by(sandbox_id=sandbox.id)):
            try:
                await self.publish(sandbox, row.port, row.dedicated, row.allow_from)
            except ClocheError as error:
                lost = Published(row, error=error.message)
                self._all.setdefault(row.sandbox_id, {})[row.port] = lost

    async def close(self) -> None:
        for sandbox_id in list(self._all):
            await self.forget(sandbox_id)

    def of(self, sandbox_id: str) -> list[Published]:
        return sorted(self._all.get(sandbox_id, {}).values(), key=lambda each: each.row.port)

    async def publish(
        self, sandbox: Row, port: int, dedicated: str | None, allow_from: Sequence[str]
    ) -> Published:
        """One that is published already keeps its place, unless another kind is asked for."""
        async with self._changing:
            return await to_its_end(self._publish(sandbox, port, dedicated, list(allow_from)))

    async def _publish(
        self, sandbox: Row, port: int, dedicated: str | None, allow_from: list[str]
    ) -> Published:
        had = (own := self._all.get(sandbox.id, {})).get(port)
        if had and had.door and had.row.dedicated == dedicated:
            if had.row.allow_from != allow_from:
                had.row = await self._save({**had.row._mapping, "allow_from": allow_from})
                for task in [task for task, peer in had.peers.items() if not had.allows(peer)]:
                    task.cancel()
            return had
        if not had and len(own) >= MAX_PUBLISHED:
            raise LimitError(f"the sandbox has {MAX_PUBLISHED} published ports")
        with contextlib.ExitStack() as undo:
            bound = undo.enter_context(self._bind(sandbox.id, port, dedicated))
            values = dict(zip(("address", "host_port"), bound.getsockname(), strict=False))
            values |= {"sandbox_id": sandbox.id, "port": port, "team_id": sandbox.team_id}
            values |= {"host_id": self._host_id, "created": time.time(), "dedicated": dedicated}
            row = await self._save(values | {"allow_from": allow_from})
            undo.pop_all()
        await _shut(had)
        return self._open(row, bound)

    def _bind(self, sandbox_id: str, port: int, dedicated: str | None) -> socket.socket:
        rows = [each.row for own in self._all.values() for each in own.values()]
        if not dedicated:
            others = (row for row in rows if (row.sandbox_id, row.port) != (sandbox_id, port))
            return self._places.in_the_range({row.host_port for row in others if not row.dedicated})
        own = (it.row for it in self.of(sandbox_id) if it.door and it.row.dedicated == dedicated)
        address = next((row.address for row in own), None) or self._places.free_address(
            dedicated, {row.address for row in rows if row.sandbox_id != sandbox_id}
        )
        return self._places.at(address, port, True)

    async def _save(self, values: dict[str, object]) -> Row:
        def save(connection: sa.Connection) -> Row:
            key = {name: values[name] for name in ("sandbox_id", "port")}
            connection.execute(_TABLE.delete().filter_by(**key))
            return connection.execute(_TABLE.insert().values(values).returning(_TABLE)).one()

        try:
            return await self._store.write(save, durable=True)
        except sa.exc.IntegrityError:
            raise SandboxNotFoundError("the sandbox has been deleted") from None

    def _open(self, row: Row, bound: socket.socket) -> Published:
        published = self._all.setdefault(row.sandbox_id, {})[row.port] = Published(row)
        published.door = Door([bound], partial(self._serve, published))
        return published

    async def _serve(self, published: Published, client: Pipe, peer: str) -> None:
        row, task = published.row, asyncio.current_task()
        if not (task and published.allows(peer)):
            raise ConnectionRefusedError
        published.peers[task] = peer
        task.add_done_callback(published.peers.pop)
        try:
            guest = await self._reach.connect(Caller(row.team_id), row.sandbox_id, row.port)
        except ClocheError:
            raise ConnectionRefusedError from None
        await join_and_close(client, guest)

    async def unpublish(self, sandbox_id: str, port: int) -> None:
        async def work() -> None:
            removal = _TABLE.delete().filter_by(sandbox_id=sandbox_id, port=port)
            await self._store.write(lambda connection: connection.execute(removal), durable=True)
            await _shut(self._all.get(sandbox_id, {}).pop(port, None))

        async with self._changing:
            await to_its_end(work())

    async def forget(self, sandbox_id: str) -> None:
        async with self._changing:
            for each in self._all.pop(sandbox_id, {}).values():
                await _shut(each)


async def _shut(published: Published | None) -> None:
    if published and published.door:
        await published.door.close()
