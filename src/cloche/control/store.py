"""The database. Transactions run one at a time in a thread, so that none blocks the loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from cloche.errors import ClocheError, DiskFullError

T = TypeVar("T")
Row = sa.Row[Any]


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="store")
        self._connection: sa.Connection | None = None

    async def open(self) -> None:
        """Brings the tables up to date, in one transaction."""
        try:
            await self.write(_migrate, durable=True)
        except CommandError:
            raise ClocheError(f"{self._path} is from a newer Cloche", "Upgrade Cloche.") from None
        except sa.exc.DatabaseError as error:
            raise ClocheError(f"{self._path}: {error.orig}", "Put it back from a backup.") from None

    async def close(self) -> None:
        if connection := self._connection:
            await self._in_thread(connection.close)
            await self._in_thread(connection.engine.dispose)
        self._thread.shutdown()

    async def read(self, query: sa.Select[Any], **values: object) -> list[Row]:
        return await self._in_thread(lambda: list(self._connect().execute(query, values)))

    async def write(self, work: Callable[[sa.Connection], T], *, durable: bool = False) -> T:
        """Any commit survives the death of the server. A `durable` one survives a power cut."""

        def transaction() -> T:
            connection = self._connect()
            connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            try:
                result = work(connection)
                connection.commit()
            except BaseException:
                connection.rollback()
                raise
            return result

        return await self._in_thread(transaction)

    async def copy_to(self, path: Path) -> None:
        await self._in_thread(
            lambda: self._connect().exec_driver_sql("VACUUM INTO ?", (str(path),))
        )

    async def forget_the_deleted(self) -> None:
        """Deleted rows are overwritten in the database, but linger in its write-ahead log."""
        pragma = "PRAGMA wal_checkpoint(TRUNCATE)"
        await self._in_thread(lambda: self._connect().exec_driver_sql(pragma).all())

    async def _in_thread(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except sa.exc.OperationalError as error:
            if "disk is full" in str(error.orig):
                raise DiskFullError("the host's disk is full") from error
            raise

    def _connect(self) -> sa.Connection:
        if self._connection is None:
            self._path.touch(mode=0o600)
            url = sa.URL.create("sqlite", database=str(self._path))
            # sqlite3's own transaction handling would leave DDL outside transactions.
            engine = sa.create_engine(url, connect_args={"isolation_level": None, "timeout": 30})
            self._connection = engine.connect()
            self._connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            self._connection.exec_driver_sql("PRAGMA foreign_keys=ON")
            self._connection.exec_driver_sql("PRAGMA secure_delete=ON")
        return self._connection


def _migrate(connection: sa.Connection) -> None:
    config = Config(attributes={"connection": connection})
    folder = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    command.upgrade(config, "head")
