"""What an operator sees of a fleet's servers, and does to them."""

from __future__ import annotations

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.fleet.directory import HOSTS, Directory, Node
from cloche.control.hosts import HostInfo, Hosts, State
from cloche.control.store import Store
from cloche.errors import WrongStateError


def _state(node: Node, sandboxes: int) -> State:
    if node.row.state == "lost":
        return "lost"
    if not node.is_live:
        return (
            "restarting" if node.row.state == "ready" and node.row.excused is not None else "silent"
        )
    return ("draining" if sandboxes else "drained") if node.row.drained_by else "ready"


class FleetHosts(Hosts):
    def __init__(self, store: Store, directory: Directory) -> None:
        self._store, self._directory = store, directory

    async def all(self) -> list[HostInfo]:
        await self._directory.refresh()
        boxes = schema.sandboxes.c
        counts = sa.select(
            boxes.host_id, sa.func.count(), sa.func.count().filter(boxes.state == "running")
        )
        found = {row[0]: row[1:] for row in await self._store.read(counts.group_by(boxes.host_id))}
        return [_info(node, *found.get(node.id, (0, 0))) for node in self._directory.nodes.values()]

    async def set_draining(self, reference: str, drains: bool) -> HostInfo:
        if (found := await self.find(reference)).role != "host":
            raise WrongStateError(
                f"{found.name!r} is a replica, and has no sandboxes", "Just stop it."
            )
        change = (
            HOSTS.update().filter_by(id=found.id).values(drained_by="operator" if drains else None)
        )
        await self._store.write(lambda connection: connection.execute(change), lock=None)
        return await self.find(found.id)

    async def forget(self, reference: str) -> None:
        """If it comes back after all, it is listed again."""
        found = await self.find(reference)

        def remove(connection: sa.Connection) -> None:
            if not connection.execute(
                HOSTS.select().filter_by(id=found.id, state="lost", lease=None)
            ).first():
                raise WrongStateError(
                    f"{found.name!r} is {found.state}", "Stop it, and wait until it is lost."
                )
            connection.execute(schema.published.delete().filter_by(host_id=found.id))
            connection.execute(HOSTS.delete().filter_by(id=found.id))

        await self._store.write(remove)


def _info(node: Node, sandboxes: int, running: int) -> HostInfo:
    report, is_a_host = node.report, node.row.role == "host"
    return HostInfo(
        id=node.id,
        name=node.name,
        role=node.row.role,
        state=_state(node, sandboxes),
        labels=node.labels if is_a_host else {},
        isolations=[it for it in report.features if it != "emulated" or report.emulates_for_all],
        cpus=report.largest.cpus,
        memory_mib=report.largest.memory_mib,
        free_memory_mib=report.free_mib,
        running=running,
        sandboxes=sandboxes,
        last_seen=node.row.seen,
        stuck=report.stuck if node.row.drained_by else None,
        **report.model_dump(
            include={"region", "address", "version", "cache_bytes", "fetched_bytes"}
        ),
    )
