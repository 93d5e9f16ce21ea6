import asyncio
import sqlite3

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

from cloche import ClocheError
from cloche.control import schema
from cloche.control.stores.sqlite import SqliteStore

from ..support.installation import ROOT

SAMPLES = {"VARCHAR": "x", "DOUBLE": 1.5, "INTEGER": 2, "BIGINT": 3, "BOOLEAN": True, "JSON": {}}


def migrate(path):
    async def main():
        store = SqliteStore(path)
        try:
            await store.open()
        finally:
            await store.close()

    asyncio.run(main())


def test_the_migrations_give_the_schema(tmp_path):
    migrate(tmp_path / "db")
    migrate(tmp_path / "db")
    with sa.create_engine(f"sqlite:///{tmp_path}/db").connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_database_from_a_newer_release_is_refused_and_left_alone(tmp_path):
    migrate(tmp_path / "db")
    with sqlite3.connect(tmp_path / "db") as connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ClocheError, match="newer Cloche"):
        migrate(tmp_path / "db")
    assert connection.execute("SELECT * FROM alembic_version").fetchall() == [("9999",)]


def test_a_damaged_database_is_named_and_left_alone(tmp_path):
    (tmp_path / "db").write_text("not a database " * 100)
    with pytest.raises(ClocheError, match="backup"):
        migrate(tmp_path / "db")
    assert (tmp_path / "db").read_text() == "not a database " * 100


def test_the_first_releases_rows_come_through(tmp_path):
    with sa.create_engine(f"sqlite:///{tmp_path}/db").begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(ROOT / "src/cloche/control/migrations"))
        command.upgrade(config, "0001")
        old = sa.MetaData()
        old.reflect(connection)
        rows = {
            name: {c.name: SAMPLES[type(c.type).__name__] for c in old.tables[name].c}
            for name in ("sandboxes", "snapshots")
        }
        for name, row in rows.items():
            connection.execute(old.tables[name].insert(), row)
    migrate(tmp_path / "db")
    with sa.create_engine(f"sqlite:///{tmp_path}/db").connect() as connection:
        for name, row in rows.items():
            (found,) = connection.execute(schema.metadata.tables[name].select()).mappings()
            assert {key: found[key] for key in row} == row
            assert (found["init"], found["nested"]) == (None, False)
            assert (found["network"], found["secrets"]) == ("none", [])
