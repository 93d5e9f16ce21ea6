"""One server with its store in PostgreSQL. `--store postgresql` runs the other suites on it."""

import asyncio
import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import cloche
from cloche import Audit, Events, Sandbox, Secret, Usage, Volume
from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.secret_options import SecretOptions
from cloche.control.stores.postgres import PostgresStore
from cloche.control.vault import Vault
from cloche.network.http.messages import Headers, Request
from cloche.network.secrets.oauth import Token

from ..support.counter import count, start_counter

pytestmark = [pytest.mark.slow, pytest.mark.always]


def with_store(url, work):
    async def main():
        store = PostgresStore(url)
        try:
            await store.open()
            return await work(store)
        finally:
            await store.close()

    return asyncio.run(main())


def test_the_migrations_give_the_same_schema(postgres, tmp_path):
    def compare(connection):
        return compare_metadata(MigrationContext.configure(connection), schema.metadata)

    assert with_store(postgres.database_for(tmp_path), lambda store: store.write(compare)) == []


def test_another_encoding_is_refused(postgres, tmp_path):
    with pytest.raises(cloche.ConfigError, match="LATIN1"):
        with_store(postgres.database_for(tmp_path, "ENCODING LATIN1 TEMPLATE template0"), None)


def test_each_write_is_made_once_through_crashes_of_the_database(postgres, tmp_path):
    def crash():
        for _ in range(3):
            postgres.stop(signal.SIGQUIT)
            postgres.start()

    async def work(store):
        add, written = schema.changes.insert().values(time=0, topic="", key=""), 0
        with ThreadPoolExecutor() as threads:
            crashing = threads.submit(crash)
            while not crashing.done():
                await store.write(lambda connection: connection.execute(add))
                written += 1
        return written, (await store.read(sa.select(sa.func.count()).select_from(schema.changes)))[
            0
        ][0]

    written, there = with_store(postgres.database_for(tmp_path), work)
    assert written == there > 0


def test_a_tag_is_metered_or_else_refused_however_long(postgres, install, tmp_path, seeded):
    install(f'store.url = "{postgres.database_for(tmp_path)}"')
    value = "".join(chr(seeded.randrange(0x20000, 0x2A000)) for _ in range(1024))
    with pytest.raises(cloche.InvalidArgumentError, match="exceeds"):
        Sandbox.create(tags={"long": value})
    with Sandbox.create(tags={"long": (value := value[:660])}) as box:
        box.run("true")
    (row,) = Usage.report("tag:long", of=value)
    assert row.group == value[:500] and row.cpu_seconds > 0


@pytest.mark.sqlite_only
def test_one_command_moves_an_installation_over(postgres, private, install, tmp_path):
    Secret.set("TOKEN", "value", host="api.example.com", header="X-Token")
    start_counter(
        box := Sandbox.create(
            name="work", tags={"a": "b"}, secrets=["TOKEN"], volumes={"/v": Volume.create("v")}
        )
    )
    snapshot, events, plain = box.snapshot(), Events.list(), private.home.config.read_text()
    private.cli("server", "stop")
    private.home.config.write_text(
        moved := f'store.url = "{postgres.database_for(tmp_path)}"\n{plain}'
    )
    assert "cloche server migrate" in private.cli("ls", code=125).stderr
    private.cli("server", "migrate")
    assert [(each.id, each.secrets.list()) for each in Sandbox.list({"a": "b"})] == [
        (box.id, ["TOKEN"])
    ]
    assert count(box) == count(Sandbox.create(snapshot=snapshot)) == 1
    assert Events.list()[:-2] == events and Volume.get("v").writer == box.id and Audit.verify().ok
    assert "no store in SQLite" in private.cli("server", "migrate", code=125).stderr
    for text, cause in (
        (plain, "is in PostgreSQL"),
        (f'store.url = "{postgres.database_for("other")}"', "belongs to another database"),
    ):
        private.home.config.write_text(text)
        assert cause in private.cli("ls", code=125).stderr
    private.home.config.write_text(moved)
    assert count(box) == 2
    assert "another installation's" in install(moved).cli("ls", code=125).stderr


def test_servers_take_turns_with_a_refresh_token_and_share_what_it_gave(
    postgres, tmp_path, monkeypatch
):
    spent = []

    async def provider(dialer, usage, value, client_secret):
        spent.append(value)
        await asyncio.sleep(0.1)
        return Token(access_token=f"for-{value}", refresh_token=f"{value}+")

    async def header_from(vault):
        request = Request("GET", "/", Headers([]))
        await vault.credentials("team", ["KEY"])[0].put_in(request, None, None)
        return request.headers.get(b"authorization")

    async def main():
        async with contextlib.AsyncExitStack() as stack:
            vaults = []
            for store in (PostgresStore(postgres.database_for(tmp_path)) for _ in range(3)):
                stack.push_async_callback(store.close)
                await store.open()
                await store.changes.start()
                vaults.append(Vault(store, tmp_path / "key.json"))
                if len(vaults) == 1:
                    team = {"id": "team", "name": "team", "created": 0}
                    await store.write(lambda c, it=team: c.execute(schema.teams.insert(), it))
                    await vaults[0].set(Caller("team"), "KEY", options)
                await vaults[-1].open()
            return await asyncio.gather(*map(header_from, vaults))

    monkeypatch.setattr("cloche.network.secrets.credential.fetch_token", provider)
    oauth = {"token_url": "https://auth.test/", "client_id": "me", "grant": "refresh_token"}
    options = SecretOptions(values=["first"], hosts=["api.test"], oauth=oauth)
    assert (asyncio.run(main()), spent) == ([b"Bearer for-first"] * 3, ["first"])
