"""Secrets: encrypted in the store, and in the clear only in this process."""

from __future__ import annotations

import contextlib
import hmac
import json
import logging
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import BaseModel

from cloche.control import paging, schema
from cloche.control.access import Caller
from cloche.control.ids import new_id
from cloche.control.secret_options import SecretOptions
from cloche.control.store import Row, Store
from cloche.errors import ConfigError, LimitError, SecretNotFoundError
from cloche.network.secrets.credential import Credential
from cloche.network.secrets.oauth import Token
from cloche.network.secrets.usage import Usage
from cloche.system.storage import Record, read_or_make_record
from cloche.system.tasks import to_its_end

T = TypeVar("T")
MAX_SECRETS = 1000
_FORMAT, _NONCE_BYTES = b"\1", 12
_TABLE = schema.secrets
log = logging.getLogger(__name__)


class KeyRecord(Record):
    key: str


class _Plain(BaseModel):
    values: list[str]
    client_secret: str | None
    tokens: dict[int, Token] = {}


class _Keeper:
    def __init__(self, vault: Vault, row: Row) -> None:
        self._vault, self._row = vault, row

    def turn(self) -> contextlib.AbstractAsyncContextManager[Credential | None]:
        return self._vault.turn_to_renew(self._row)

    async def store(self, renewed: Credential) -> None:
        await self._vault.store_renewed(self._row, renewed)


def _bound_to(team_id: str, name: str, usage: dict[str, Any]) -> bytes:
    """So that whoever can write to the store can't send a value elsewhere."""
    return json.dumps([team_id, name, usage], sort_keys=True).encode()


class Vault:
    def __init__(self, store: Store, key_file: Path) -> None:
        record = read_or_make_record(
            KeyRecord, key_file, lambda: KeyRecord(key=secrets.token_hex(32))
        )
        self._store, self._key_file = store, key_file
        self._signing_key = hmac.digest(bytes.fromhex(record.key), b"signing", "sha256")
        self._cipher = AESGCM(bytes.fromhex(record.key))
        self._live: dict[tuple[str, str], Credential] = {}
        self._loaded: dict[tuple[str, str], object] = {}
        """The sealed value that each of those came from."""
        self._too_new: set[tuple[str, str]] = set()
        self.on_change: Callable[[str, str], None] = lambda team_id, name: None

    async def open(self) -> None:
        for row in await self._store.read(sa.select(_TABLE)):
            self._load(row)
        self._store.changes.on("secret", self._reload)

    def _load(self, row: Row) -> None:
        if row.sealed[:1] > _FORMAT:
            return self._too_new.add((row.team_id, row.name))
        try:
            plain = self.unseal(row.sealed, _bound_to(row.team_id, row.name, row.usage))
        except ConfigError:
            return log.error("the secret %s does not open with %s", row.name, self._key_file)
        usage, found = Usage.model_validate(row.usage), _Plain.model_validate_json(plain)
        self._loaded[row.team_id, row.name] = row.sealed
        self._live[row.team_id, row.name] = Credential(
            row.name, usage, found.values, found.client_secret, _Keeper(self, row), found.tokens
        )
        return self.on_change(row.team_id, row.name)

    async def _reload(self, key: str) -> None:
        team_id, _, name = key.partition(" ")
        rows = await self._store.read(sa.select(_TABLE).where(_named(team_id, name)))
        if not (rows and rows[0].sealed == self._loaded.get((team_id, name))):
            self._drop(team_id, name)
            if rows:
                self._load(rows[0])

    def _drop(self, team_id: str, name: str) -> None:
        self._loaded.pop((team_id, name), None)
        if old := self._live.pop((team_id, name), None):
            old.is_replaced = True
        self.on_change(team_id, name)

    async def _write(self, team_id: str, name: str, work: Callable[[sa.Connection], T]) -> T:
        def write(connection: sa.Connection) -> T:
            self._store.changes.note(connection, "secret", f"{team_id} {name}")
            return work(connection)

        return await self._store.write(write, durable=True)

    def sign(self, data: bytes) -> str:
        return hmac.digest(self._signing_key, data, "sha256").hex()

    def seal(self, plain: bytes, bound_to: bytes) -> bytes:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return _FORMAT + nonce + self._cipher.encrypt(nonce, plain, bound_to)

    def unseal(self, sealed: bytes, bound_to: bytes) -> bytes:
        nonce, rest = sealed[1 : 1 + _NONCE_BYTES], sealed[1 + _NONCE_BYTES :]
        try:
            return self._cipher.decrypt(nonce, rest, bound_to)
        except InvalidTag:
            hint = "Put that file back from a backup."
            raise ConfigError(
                f"its secret does not open with {self._key_file.name}", hint
            ) from None

    async def close(self) -> None:
        for each in self._live.values():
            await each.tasks.drain(10)

    def credentials(self, team_id: str, names: Sequence[str]) -> list[Credential]:
        """Those that there are."""
        return [self._live[team_id, name] for name in names if (team_id, name) in self._live]

    async def find(self, caller: Caller, name: str) -> Row:
        for row in await self._store.read(sa.select(_TABLE).where(_named(caller.team_id, name))):
            return row
        raise SecretNotFoundError(f"there is no secret {name!r}")

    async def check_usable(self, caller: Caller, names: Sequence[str]) -> None:
        for name in names:
            if (caller.team_id, name) not in self._live:
                await self.find(caller, name)
                if (caller.team_id, name) in self._too_new:
                    message = f"the secret {name!r} is from a newer Cloche"
                    raise ConfigError(message, "Upgrade Cloche, or set the secret again.")
                raise ConfigError(
                    f"the secret {name!r} does not open with {self._key_file}",
                    "Put that file back from a backup, or set the secret again.",
                )

    async def page(
        self, caller: Caller, after: str | None, limit: int
    ) -> tuple[list[Row], str | None]:
        ours = (_TABLE.c.team_id == caller.team_id, _TABLE.c.name > (after or ""))
        query = sa.select(_TABLE).where(*ours).order_by(_TABLE.c.name).limit(limit + 1)
        rows = await self._store.read(query)
        return paging.cut(rows, limit, lambda row: row.name)

    async def set(self, caller: Caller, name: str, options: SecretOptions) -> Row:
        """Sandboxes that have it use the new values from their next request."""
        team, now = caller.team_id, time.time()
        old, client_secret = self._live.get((team, name)), options.client_secret
        if not (usage := options.usage()):
            if not old:
                raise options.needs_hosts()
            usage, client_secret = old.usage, client_secret or old.client_secret
        options.check_values(usage)
        held = _Plain(values=options.values, client_secret=client_secret)
        fields = self._sealed(team, name, usage, held) | {"updated": now}

        def put(connection: sa.Connection) -> Row:
            change = _TABLE.update().where(_named(team, name)).values(fields).returning(_TABLE)
            if found := connection.execute(change).first():
                return found
            count = sa.select(sa.func.count()).where(_TABLE.c.team_id == team)
            if (connection.scalar(count) or 0) >= MAX_SECRETS:
                raise LimitError(f"the team has {MAX_SECRETS} secrets", "Delete some.")
            fresh = {"id": new_id("se"), "team_id": team, "name": name, "created": now}
            return connection.execute(_TABLE.insert().returning(_TABLE), fresh | fields).one()

        async def replace() -> Row:
            # From here on, a token that is renewed must not be stored over the new values.
            if old:
                old.is_replaced = True
            try:
                row = await self._write(team, name, put)
            except BaseException:
                if old:
                    old.is_replaced = False
                raise
            self._load(row)
            return row

        return await to_its_end(replace())

    async def delete(self, caller: Caller, name: str) -> None:
        await self.find(caller, name)
        removal = _TABLE.delete().where(_named(caller.team_id, name))

        async def remove() -> None:
            await self._write(caller.team_id, name, lambda connection: connection.execute(removal))
            self._drop(caller.team_id, name)

        await to_its_end(remove())

    @contextlib.asynccontextmanager
    async def turn_to_renew(self, row: Row) -> AsyncIterator[Credential | None]:
        async with self._store.turn(f"secret {row.id}"):
            yield self._live.get((row.team_id, row.name))

    async def store_renewed(self, row: Row, secret: Credential) -> None:
        """With its tokens, for other servers. Not over values that have been set since `row`."""
        held = _Plain(
            values=secret.values, client_secret=secret.client_secret, tokens=secret.tokens
        )
        fields = self._sealed(row.team_id, row.name, secret.usage, held)
        change = _TABLE.update().filter_by(id=row.id, updated=row.updated).values(fields)
        self._loaded[row.team_id, row.name] = fields["sealed"]
        await self._write(row.team_id, row.name, lambda connection: connection.execute(change))

    def _sealed(self, team_id: str, name: str, usage: Usage, held: _Plain) -> dict[str, object]:
        plain = held.model_dump_json().encode()
        public = usage.model_dump(exclude_none=True)
        sealed = self.seal(plain, _bound_to(team_id, name, public))
        return {"usage": public, "value_count": len(held.values), "sealed": sealed}


def _named(team_id: str, name: str) -> sa.ColumnElement[bool]:
    return (_TABLE.c.team_id == team_id) & (_TABLE.c.name == name)
