"""Who is calling. The store holds only hashes of keys."""

from __future__ import annotations

import hashlib
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.ids import new_id
from cloche.control.store import Store
from cloche.errors import AuthenticationError

_BY_HASH = sa.select(schema.api_keys.c.team_id).where(
    schema.api_keys.c.sha256 == sa.bindparam("hash")
)


@dataclass(frozen=True)
class Caller:
    """An operator came by the Unix socket, and so is the user whom the server runs as."""

    team_id: str
    is_operator: bool = False
    may_emulate: bool = False


def new_key() -> str:
    return f"cloche_{secrets.token_hex(24)}"


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


async def named_row(store: Store, table: sa.Table, kind: str, name: str) -> str:
    """The id of the team or host of that name, which is made if there is none."""

    def find_or_add(connection: sa.Connection) -> str:
        found = connection.scalar(sa.select(table.c.id).where(table.c.name == name))
        if found is None:
            found = new_id(kind)
            connection.execute(table.insert(), {"id": found, "name": name, "created": time.time()})
        return str(found)

    return await store.write(find_or_add)


class Access:
    def __init__(self, store: Store, team_id: str) -> None:
        self.operator = Caller(team_id, is_operator=True)
        self._store = store

    async def set_keys(self, keys: Mapping[str, str | None]) -> None:
        """Replace the keys of these names in the operator's team. None withdraws one."""
        table, team = schema.api_keys, self.operator.team_id
        wanted = {_hash(key): name for name, key in keys.items() if key}

        def replace(connection: sa.Connection) -> None:
            named = table.c.name.in_(keys) & (table.c.team_id == team)
            connection.execute(table.delete().where(named, table.c.sha256.not_in(wanted)))
            for digest in wanted.keys() - set(connection.scalars(sa.select(table.c.sha256))):
                row = {"id": new_id("ky"), "team_id": team, "created": time.time()}
                connection.execute(table.insert(), row | {"name": wanted[digest], "sha256": digest})

        await self._store.write(replace)

    async def identify(self, key: str | None) -> Caller:
        if not key:
            raise AuthenticationError("this server needs an API key")
        for row in await self._store.read(_BY_HASH, hash=_hash(key)):
            return Caller(row.team_id)
        raise AuthenticationError("the API key is not one of this server's")
