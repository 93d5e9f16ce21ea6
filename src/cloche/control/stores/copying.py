"""Moves an installation's store from SQLite to PostgreSQL."""

from __future__ import annotations

import contextlib
from pathlib import Path

import sqlalchemy as sa

from cloche.config import Config
from cloche.control import schema
from cloche.control.ids import new_id
from cloche.control.stores.opening import ALONE, NodeRecord, id_of, only_host, postgres_at
from cloche.control.stores.sqlite import SqliteStore
from cloche.errors import ConfigError
from cloche.home import Home
from cloche.system.storage import dump_record, write_file

_BATCH = 2000


async def move_to_postgres(home: Home, config: Config) -> int:
    """Returns how many rows there were. Precondition: this process holds the home's lock.

    It happens at one instant, when node.json is written. The file stays, and is no longer read.
    """
    if home.node.exists() or not home.database.exists():
        raise ConfigError(f"{home.root} has no store in SQLite to move", "Start the server.")
    async with contextlib.AsyncExitStack() as stack:
        source, target = SqliteStore(home.database), postgres_at(config)
        for each in (source, target):
            stack.push_async_callback(each.close)
            await each.open()
        host = await source.write(lambda connection: only_host(connection, new_id("ho")))
        count = await target.write(lambda connection: _copy(home.database, connection, host))
        record = NodeRecord(store=await target.write(id_of), host=host)
    write_file(home.node, dump_record(record), durable=True)
    return count


def _copy(path: Path, target: sa.Connection, host: str) -> int:
    """What an earlier try has left is replaced."""
    there = [tuple(row) for row in target.execute(sa.select(*schema.hosts.c["id", "name"]))]
    if there not in ([], [(host, ALONE)]):
        raise ConfigError("the database is another installation's", "Give an empty one.")
    tables, count = schema.metadata.sorted_tables, 0
    for table in reversed(tables):
        target.execute(table.delete())
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), poolclass=sa.NullPool)
    with engine.connect() as source:
        for table in tables:
            for rows in source.execute(table.select()).mappings().partitions(_BATCH):
                target.execute(table.insert(), [dict(row) for row in rows])
                count += len(rows)
    following = sa.func.coalesce(sa.func.max(schema.events.c.id), 0) + 1
    target.execute(
        sa.select(sa.func.setval(sa.literal_column("'events_id_seq'"), following, False))
    )
    return count
