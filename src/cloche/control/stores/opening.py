"""Opens a home's store, and no other: a server frees what its store does not know of."""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncIterator

import sqlalchemy as sa

from cloche.config import Config
from cloche.control import schema
from cloche.control.books.marks import mark, set_mark
from cloche.control.ids import new_id
from cloche.control.store import Store
from cloche.control.stores.sqlite import SqliteStore
from cloche.errors import ConfigError
from cloche.home import Home
from cloche.system.storage import Record, dump_record, read_record, write_file

ALONE, OF_A_FLEET = "local", "fleet"
"""The name of a host that is alone, and the mark that a store has once it is a fleet's."""
_ID = "store.id"


class NodeRecord(Record):
    """Which database in PostgreSQL a home belongs to, and as which host."""

    store: str
    host: str


def postgres_at(config: Config) -> Store:
    # Its driver is slow to load, and most servers never need it.
    from cloche.control.stores.postgres import PostgresStore

    if not config.store.url:
        raise ConfigError("store.url is not set", "Give PostgreSQL's URL in config.toml.")
    return PostgresStore(config.store.url.get_secret_value())


@contextlib.asynccontextmanager
async def opened(home: Home, config: Config) -> AsyncIterator[tuple[Store, str]]:
    """With this server's id among its hosts."""
    if not config.store.url and home.node.exists():
        hint = "Put store.url back in config.toml."
        raise ConfigError(f"the store of {home.root} is in PostgreSQL", hint)
    if config.store.url and home.database.exists() and not home.node.exists():
        hint = "Move it to PostgreSQL with `cloche server migrate`, or use another CLOCHE_HOME."
        raise ConfigError(f"the store of {home.root} is in SQLite", hint)
    store = postgres_at(config) if config.store.url else SqliteStore(home.database)
    try:
        await store.open()
        if store.is_shared:
            yield store, await store.write(lambda c: _claim(c, home, bool(config.fleet)))
        else:
            yield store, await store.write(lambda c: only_host(c, new_id("ho")))
    finally:
        await store.close()


def only_host(connection: sa.Connection, otherwise: str) -> str:
    """Its id. Its row is made at the first start."""
    if not (found := connection.scalar(sa.select(schema.hosts.c.id).filter_by(name=ALONE))):
        row = {"id": (found := otherwise), "name": ALONE, "created": time.time()}
        connection.execute(schema.hosts.insert(), row)
    return str(found)


def id_of(connection: sa.Connection) -> str:
    if not (found := mark(connection, _ID)):
        set_mark(connection, _ID, found := new_id("st"))
    return str(found)


def _claim(connection: sa.Connection, home: Home, is_of_a_fleet: bool) -> str:
    had = read_record(NodeRecord, home.node) if home.node.exists() else None
    record = NodeRecord(store=id_of(connection), host=had.host if had else new_id("ho"))
    hint = "Check store.url in config.toml."
    holds_work = any(any(it.glob("*")) for it in (home.sandboxes, home.snapshots, home.volumes))
    if had and had.store != record.store and (holds_work or not is_of_a_fleet):
        raise ConfigError(f"{home.root} belongs to another database", hint)
    if not is_of_a_fleet:
        if mark(connection, OF_A_FLEET):
            raise ConfigError("the database is a fleet's, and config.toml has no [fleet]", hint)
        if only_host(connection, record.host) != record.host:
            raise ConfigError("the database is another installation's", hint)
    if record != had:
        write_file(home.node, dump_record(record), durable=True)
    return record.host
