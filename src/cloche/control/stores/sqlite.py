"""The store in a file, for one server."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from cloche.control.store import Lock, Store
from cloche.control.stores.migrating import migrate
from cloche.errors import ClocheError, DiskFullError

T = TypeVar("T")


class SqliteStore(Store):
    is_shared = False

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    async def open(self) -> None:
        try:
            await self.write(lambda connection: migrate(connection, self._path), durable=True)
        except sa.exc.DatabaseError as error:
            raise ClocheError(f"{self._path}: {error.orig}", "Put it back from a backup.") from None

    def _run(self, work: Callable[[sa.Connection], T]) -> T:
        try:
            return work(self._connection or self._connect())
        except sa.exc.OperationalError as error:
            if "disk is full" in str(error.orig):
                raise DiskFullError("the host's disk is full") from error
            raise

    def _transact(self, work: Callable[[sa.Connection], T], durable: bool, lock: Lock | None) -> T:
        def transaction(connection: sa.Connection) -> T:
            if connection.info.get("durable") != durable:
                connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                connection.info["durable"] = durable
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            try:
                result = work(connection)
                connection.commit()
            except BaseException:
                connection.rollback()
                raise
            return result

        return self._run(transaction)

    async def _execute(self, text: str, *values: str) -> None:
        await self._in_thread(lambda: self._run(lambda c: c.exec_driver_sql(text, values).close()))

    async def copy_to(self, path: Path) -> None:
        await self._execute("VACUUM INTO ?", str(path))

    async def forget_the_deleted(self) -> None:
        """Deleted rows are overwritten in the database, but linger in its write-ahead log."""
        await self._execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _connect(self) -> sa.Connection:
        self._path.touch(mode=0o600)
        url = sa.URL.create("sqlite", database=str(self._path))
        # sqlite3's own transaction handling would leave DDL outside transactions.
        engine = sa.create_engine(url, connect_args={"isolation_level": None, "timeout": 30})
        self._connection = engine.connect()
        self._connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        self._connection.exec_driver_sql("PRAGMA foreign_keys=ON")
        self._connection.exec_driver_sql("PRAGMA secure_delete=ON")
        return self._connection
