"""The fleet's servers, as the store last had them."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.fleet.reports import Report
from cloche.control.store import Row, Store, StoreUnavailableError

HOSTS = schema.hosts
NOW = sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)
_ALL = sa.select(HOSTS, (NOW - HOSTS.c.seen).label("silence")).where(HOSTS.c.role.is_not(None))
_FRESH, _SHUNNED = 1, 3


@dataclass(eq=False)
class Node:
    """`added` counts the sandboxes that this server has sent it since its report."""

    row: Row
    report: Report
    is_live: bool
    added: int = 0
    added_mib: int = 0

    @cached_property
    def id(self) -> str:
        return str(self.row.id)

    @cached_property
    def name(self) -> str:
        return str(self.row.name)

    @cached_property
    def labels(self) -> dict[str, str]:
        return self.report.labels | {"host": self.name, "arch": self.report.architecture}

    @property
    def takes_work(self) -> bool:
        return self.is_live and self.row.role == "host" and not self.row.drained_by


def is_live(lease_seconds: float) -> sa.ColumnElement[bool]:
    heard = HOSTS.c.seen > NOW - lease_seconds / 2
    return (HOSTS.c.state == "ready") & HOSTS.c.excused.is_(None) & heard


class Directory:
    def __init__(self, store: Store, lease_seconds: float) -> None:
        self._store, self._query = store, _ALL.add_columns(is_live(lease_seconds).label("is_live"))
        self.nodes: dict[str, Node] = {}
        self.on_refresh: list[Callable[[], None]] = []
        self._as_of, self._reading = -1e9, asyncio.Lock()
        self._shunned: dict[str, float] = {}

    async def refresh(self) -> None:
        asked = time.monotonic()
        async with self._reading:
            if self._as_of >= asked:
                return
            began = time.monotonic()
            rows = await self._store.lane("directory").read(self._query.order_by(HOSTS.c.name))
            self.nodes, self._as_of = {row.id: self._node(row) for row in rows}, began
            for each in self.on_refresh:
                each()

    def _node(self, row: Row) -> Node:
        if (old := self.nodes.get(row.id)) and old.row.seen == row.seen:
            return Node(row, old.report, row.is_live, old.added, old.added_mib)
        return Node(row, Report.model_validate(row.report), row.is_live)

    async def freshen(self, within: float = _FRESH) -> None:
        """In an outage, what was last known serves."""
        if time.monotonic() - self._as_of > within and not (self._reading.locked() and self.nodes):
            with contextlib.suppress(StoreUnavailableError):
                await self.refresh()

    async def find(self, key: str) -> Node | None:
        await self.freshen(_FRESH if key in self.nodes else 0)
        return self.nodes.get(key)

    def shun(self, node: Node) -> None:
        """For a moment, after it could not be reached."""
        self._shunned[node.id] = time.monotonic() + _SHUNNED

    def is_shunned(self, node: Node) -> bool:
        return self._shunned.get(node.id, 0) > time.monotonic()

    def steward(self) -> Node | None:
        live = (each for each in self.nodes.values() if each.is_live and not self.is_shunned(each))
        return min(live, key=lambda each: (each.row.role != "replica", each.id), default=None)


def favourite(nodes: list[Node], subject: str) -> Node:
    """The same for every server, and for as long as that node is among them."""
    return max(nodes, key=lambda each: hashlib.sha256(f"{each.id} {subject}".encode()).digest())
