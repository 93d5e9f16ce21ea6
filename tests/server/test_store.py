import asyncio
import sqlite3

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cloche import ClocheError
from cloche.control import schema
from cloche.control.store import Store


def migrate(path):
    async def main():
        store = Store(path)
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
