"""The database. Transactions run one at a time in a thread, so that none blocks the loop."""

from __future__ import annotations

import abc
import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from cloche.control.changes import Changes
from cloche.errors import DiskFullError, ServerUnavailableError, UnsupportedError

T = TypeVar("T")
Row = sa.Row[Any]


class OutageError(ServerUnavailableError):
    """Its cause names the operator's addresses, so it is for the log and not for a caller."""

    default_hint = "Try again. Sandboxes that run go on."

    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message)
        self._cause = cause

    def __str__(self) -> str:
        return f"{self.message}: {self._cause}"


class StoreUnavailableError(OutageError):
    """Of a write, it is not known whether it was made."""


NOT_TAKEN = (DiskFullError, StoreUnavailableError)
"""The store may take the write later."""


@dataclass(frozen=True)
class Lock:
    """Writes that hold one take turns, unless both share it. SQLite's all take turns anyway."""

    name: str
    is_shared: bool = False


USUAL = Lock("usual")


class Store(abc.ABC):
    is_shared: bool
    """Whether other servers can write to it."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="store")
        self._connection: sa.Connection | None = None
        self._turns = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self.changes = Changes(self)

    @abc.abstractmethod
    async def open(self) -> None:
        """Brings the tables up to date, in one transaction."""

    @abc.abstractmethod
    def _run(self, work: Callable[[sa.Connection], T]) -> T:
        """In the thread, as is the next."""

    @abc.abstractmethod
    def _transact(self, work: Callable[[sa.Connection], T], durable: bool, lock: Lock | None) -> T:
        pass

    async def close(self) -> None:
        await self._in_thread(self._disconnect)
        self._thread.shutdown()

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.invalidate() if self.is_shared else connection.close()
            connection.engine.dispose()

    async def read(self, query: sa.Select[Any], **values: object) -> list[Row]:
        return await self._in_thread(lambda: self._run(lambda c: list(c.execute(query, values))))

    async def write(
        self,
        work: Callable[[sa.Connection], T],
        *,
        durable: bool = False,
        lock: Lock | None = USUAL,
    ) -> T:
        """Any commit survives the death of the server. A `durable` one survives a power cut.

        The work may be run again, if nothing came of it.
        """
        return await self._in_thread(lambda: self._transact(work, durable, lock))

    def lane(self, name: str) -> Store:
        """The same database, for work that others must not wait behind, or the reverse."""
        return self

    @contextlib.asynccontextmanager
    async def turn(self, name: str) -> AsyncIterator[None]:
        """For a decision that rests on what servers hold in memory. No two are in the block."""
        async with self._turns[name]:
            yield

    async def copy_to(self, path: Path) -> None:
        hint = "Use pg_dump, and copy the saved files. docs/fleet-operations.md says how."
        raise UnsupportedError("a store in PostgreSQL is not backed up by Cloche", hint)

    async def forget_the_deleted(self) -> None:  # noqa: B027
        """As far as the database lets a client."""

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)


def insert_of(connection: sa.Connection) -> Any:
    """The database's own, which has on_conflict_do_update()."""
    return sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert
