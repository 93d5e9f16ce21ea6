"""The store in PostgreSQL. A short outage is waited out, and a long one is refused quickly."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

from cloche.control.store import Lock, Store, StoreUnavailableError
from cloche.control.stores.migrating import migrate
from cloche.errors import ConfigError, DiskFullError, InvalidArgumentError
from cloche.system.tasks import to_its_end

T = TypeVar("T")
OLDEST = 14
_PATIENCE, _RETRY = 10, 0.25
# So that neither end waits long for one that has been cut off, with its locks.
_OF_THE_CLIENT = {"connect_timeout": 3, "tcp_user_timeout": 5000, "application_name": "cloche"}
_OF_THE_CLIENT |= {"keepalives_idle": 3, "keepalives_interval": 1, "keepalives_count": 3}
_OF_THE_SESSION = """SET idle_in_transaction_session_timeout = '20s'; SET tcp_user_timeout = 5000;
    SET tcp_keepalives_idle = 3; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3"""
_HINT = "Check store.url in config.toml."


def _number(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"cloche {name}".encode()).digest()[:7], "big")


def _raw(connection: sa.Connection) -> psycopg.Connection[Any]:
    found = connection.connection.driver_connection
    assert isinstance(found, psycopg.Connection)
    return found


class PostgresStore(Store):
    """Every commit is durable, since a crash of the database would leave the sandboxes running."""

    is_shared = True

    def __init__(self, url: str) -> None:
        super().__init__()
        try:
            self._options = _OF_THE_CLIENT | conninfo_to_dict(url)
        except psycopg.Error:
            # The error would quote the password.
            raise ConfigError("store.url is not a URL that PostgreSQL takes", _HINT) from None
        self._url, self._patience = url, 0.0
        self._lanes: dict[str, PostgresStore] = {}
        self._failure: tuple[float, float, str] | None = None
        """When the outage began, when it was last tried, and what was said."""
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            connect_args=self._options,
            isolation_level="AUTOCOMMIT",
            poolclass=sa.NullPool,
        )

    async def open(self) -> None:
        def prepare(connection: sa.Connection) -> None:
            migrate(connection, "the database")

        try:
            await self.write(prepare)
        except StoreUnavailableError as error:
            raise ConfigError(str(error), _HINT) from None
        except sa.exc.ProgrammingError as error:
            hint = "Give Cloche a database of its own, and a user who owns that."
            raise ConfigError(f"the tables can't be made: {error.orig}", hint) from None
        self._patience = _PATIENCE

    async def close(self) -> None:
        for each in self._lanes.values():
            await each.close()
        await super().close()

    def lane(self, name: str) -> Store:
        """It waits out no outage."""
        if name not in self._lanes:
            self._lanes[name] = PostgresStore(self._url)
        return self._lanes[name]

    def _connect(self) -> sa.Connection:
        self._connection = connection = self._engine.connect()
        info = _raw(connection).info
        if (version := info.server_version // 10_000) < OLDEST:
            raise ConfigError(f"PostgreSQL {version} is too old", f"Use {OLDEST} or later.")
        if (encoding := info.parameter_status("server_encoding")) != "UTF8":
            raise ConfigError(f"the database's encoding is {encoding}", "Make one with UTF8.")
        _raw(connection).execute(_OF_THE_SESSION, prepare=False)
        return connection

    def _run(self, work: Callable[[sa.Connection], T]) -> T:
        while True:
            began, tried, said = self._failure or (time.monotonic(), 0, "")
            is_long = time.monotonic() - began >= self._patience
            if is_long and time.monotonic() - tried < _RETRY:
                raise StoreUnavailableError("the database can't be reached", said)
            try:
                was_connected = bool(self._connection)
                result = work(self._connection or self._connect())
            except (sa.exc.DBAPIError, psycopg.Error) as error:
                said = self._why_lost(error)
                self._disconnect()
                if not was_connected:
                    self._failure = began, time.monotonic(), said
                if self._failure and not is_long:
                    time.sleep(_RETRY)
                elif was_connected:
                    self._failure = began, 0, said
            else:
                self._failure = None
                return result

    def _why_lost(self, error: Exception) -> str:
        """Raises, unless it is the connection that has failed."""
        cause, held = getattr(error, "orig", error), self._connection
        if isinstance(cause, psycopg.errors.DiskFull):
            raise DiskFullError("the database's disk is full", "Give PostgreSQL more.") from None
        if isinstance(cause, psycopg.DataError | psycopg.errors.ProgramLimitExceeded):
            raise InvalidArgumentError(f"the database refuses a value: {cause}"[:300]) from None
        # After a failover, the old primary may still answer.
        is_standby = isinstance(cause, psycopg.errors.ReadOnlySqlTransaction)
        if held and not (is_standby or held.invalidated or _raw(held).closed):
            raise error
        return " ".join(str(cause).split())[:500]

    def _transact(self, work: Callable[[sa.Connection], T], durable: bool, lock: Lock | None) -> T:
        taking = f"pg_advisory_xact_lock{'_shared' * lock.is_shared}" if lock else ""
        begin = "BEGIN; SELECT pg_current_xact_id()::text"
        begin += f", {taking}({_number(lock.name)})" if lock else ""
        unsure: list[tuple[str, T]] = []

        def transaction(connection: sa.Connection) -> T:
            if unsure and _was_committed(connection, unsure[0][0]):
                return unsure[0][1]
            unsure.clear()
            connection.get_transaction() or connection.begin()
            try:
                (cursor := _raw(connection).execute(begin, prepare=False)).nextset()
                unsure.append((cursor.fetchall()[0][0], work(connection)))
                connection.commit()
            except BaseException:
                with contextlib.suppress(sa.exc.DBAPIError):
                    connection.rollback()
                raise
            return unsure[0][1]

        return self._run(transaction)

    @contextlib.asynccontextmanager
    async def turn(self, name: str) -> AsyncIterator[None]:
        number = sa.literal(_number(f"turn {name}"), sa.BigInteger)
        async with super().turn(name):
            try:
                while not (await self.read(sa.select(sa.func.pg_try_advisory_lock(number))))[0][0]:
                    await asyncio.sleep(0.02)
                await self.changes.catch_up()
                yield
            finally:
                with contextlib.suppress(StoreUnavailableError):
                    await to_its_end(self.read(sa.select(sa.func.pg_advisory_unlock(number))))


def _was_committed(connection: sa.Connection, number: str) -> bool:
    """For a transaction whose connection broke as it ended."""
    query = "SELECT pg_xact_status(%s::xid8)"
    # One that a crash has left no trace of is said to be in the future.
    with contextlib.suppress(psycopg.errors.InvalidParameterValue):
        while (
            found := _raw(connection).execute(query, [number]).fetchall()[0][0]
        ) == "in progress":
            time.sleep(_RETRY)
        return bool(found == "committed")
    return False
