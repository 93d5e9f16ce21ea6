"""Keys, tokens, logins and sessions. The store holds only their hashes."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import math
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal

import sqlalchemy as sa

from cloche.control import actions, schema
from cloche.control.ids import new_id
from cloche.control.store import Row, Store
from cloche.control.teams.settings import Limits, stored
from cloche.errors import AuthenticationError
from cloche.system.tasks import to_its_end

Kind = Literal["key", "token", "login", "session"]
_TABLE = schema.api_keys


def new_secret(kind: Kind = "key") -> str:
    return f"cloche_{'' if kind == 'key' else kind + '_'}{secrets.token_hex(24)}"


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Credential:
    """One with a `parent_id` ends with that. One with `groups` is a person's, from sign-on."""

    team_id: str
    name: str
    kind: Kind = "key"
    role: str = "admin"
    scopes: list[str] | None = None
    limits: Limits = field(default_factory=Limits)
    expires_at: float | None = None
    parent_id: str | None = None
    sandbox_id: str | None = None
    groups: list[str] | None = None
    request_key: str | None = None
    id: str = field(default_factory=lambda: new_id("ky"))
    created: float = field(default_factory=time.time)
    sha256: str = ""
    revoked_at: float | None = None

    @cached_property
    def actions(self) -> frozenset[str]:
        most = actions.ROLES[self.role]
        return actions.within(most & actions.OF_A_TOKEN if self.sandbox_id else most, self.scopes)

    @property
    def ends(self) -> float:
        return min(self.expires_at or math.inf, self.revoked_at or math.inf)

    @property
    def is_live(self) -> bool:
        return not self.revoked_at and self.ends > time.time()

    def check(self) -> None:
        if not self.is_live:
            how = "has been revoked" if self.revoked_at else "has expired"
            hint = "Get another. After `cloche login`, run that again, or `cloche logout`."
            raise AuthenticationError(f"the {self.kind} {how}", hint)

    def columns(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)} | {
            "limits": stored(self.limits)
        }


class Credentials:
    """All of them are in memory, so that a request waits for no store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.by_id: dict[str, Credential] = {}
        self.last_used: dict[str, float] = {}
        self._ids: dict[str, str] = {}
        self._unsaved: set[str] = set()
        self._cuts: dict[str, set[Callable[[], object]]] = defaultdict(set)

    async def open(self) -> None:
        for row in await self._store.read(sa.select(_TABLE)):
            self._take(row)
        self._store.changes.on("credential", self._reload)

    def _take(self, row: Row) -> None:
        values = row._asdict()
        values["limits"] = Limits.model_validate(row.limits)
        if used := values.pop("last_used"):
            self.last_used.setdefault(row.id, used)
        self._keep(Credential(**values))

    async def _reload(self, key: str) -> None:
        rows = await self._store.read(sa.select(_TABLE).filter_by(id=key))
        self._take(rows[0]) if rows else self._forget(key)
        if not rows or rows[0].revoked_at:
            self._cut(key)

    def _cut(self, key: str) -> None:
        for cut in list(self._cuts.get(key, ())):
            cut()

    def _forget(self, key: str) -> None:
        if old := self.by_id.pop(key, None):
            self._ids.pop(old.sha256, None)
        self.last_used.pop(key, None)

    def _keep(self, credential: Credential) -> None:
        if (old := self.by_id.get(credential.id)) and old.sha256 != credential.sha256:
            del self._ids[old.sha256]
        self.by_id[credential.id], self._ids[credential.sha256] = credential, credential.id

    def with_secret(self, secret: str) -> Credential | None:
        return self.by_id.get(self._ids.get(digest_of(secret), ""))

    def where(self, **wanted: object) -> list[Credential]:
        """The oldest first."""
        found = list(self.by_id.values())
        for name, value in wanted.items():
            found = [each for each in found if getattr(each, name) == value]
        return sorted(found, key=lambda each: each.id)

    def root_of(self, credential: Credential) -> Credential:
        while parent := self.by_id.get(credential.parent_id or ""):
            credential = parent
        return credential

    async def issue(self, draft: Credential, secret: str | None = None) -> tuple[Credential, str]:
        """Under the id of one that exists, it replaces that one's secret."""
        secret = secret or new_secret(draft.kind)
        await self.save(credential := replace(draft, sha256=digest_of(secret)))
        await self._store.changes.catch_up()
        parent = self.by_id.get(draft.parent_id or "")
        if draft.parent_id and not (parent and parent.is_live):
            await self.end([credential])
            raise AuthenticationError("the key has been revoked, or has expired")
        return credential, secret

    async def save(self, credential: Credential) -> None:
        def write(connection: sa.Connection) -> None:
            values = credential.columns()
            if not connection.execute(_TABLE.update().filter_by(id=credential.id), values).rowcount:
                connection.execute(_TABLE.insert(), values)
            self._store.changes.note(connection, "credential", credential.id)

        async def work() -> None:
            await self._store.write(write, durable=True)
            self._keep(credential)

        await to_its_end(work())

    async def end(self, chosen: Iterable[Credential], *, for_good: bool = False) -> None:
        """With all that they made. A key's row stays: its limits hold for what it has made."""
        ending = {each.id: each for each in chosen}
        while more := [
            c for c in self.by_id.values() if c.parent_id in ending and c.id not in ending
        ]:
            ending |= {each.id: each for each in more}
        kept = {key for key, each in ending.items() if each.kind == "key" and not for_good}
        now = time.time()

        def write(connection: sa.Connection) -> None:
            # Another server may have issued some that this one has yet to hear of.
            for key in (keys := list(ending)):
                change = _TABLE.update().values(revoked_at=now) if key in kept else _TABLE.delete()
                connection.execute(change.where(_TABLE.c.id == key))
                if self._store.is_shared:
                    made = connection.scalars(sa.select(_TABLE.c.id).filter_by(parent_id=key))
                    keys += [each for each in made if each not in ending]
            self._store.changes.note(connection, "credential", *keys)

        async def work() -> None:
            # It is refused from now on, even if a full disk keeps that from the store.
            for key, each in ending.items():
                self._keep(replace(each, revoked_at=each.revoked_at or now))
                self._cut(key)
            await self._store.write(write, durable=True)
            for key in ending.keys() - kept:
                self._forget(key)

        if ending:
            await to_its_end(work())

    @contextlib.contextmanager
    def in_use(self, credential: Credential, cut: Callable[[], object]) -> Iterator[None]:
        """`cut` is called if it is revoked or expires before the block ends."""
        key, now, later = credential.id, time.time(), asyncio.get_running_loop().call_later
        self.last_used[key] = now
        self._unsaved.add(key)
        self._cuts[key].add(cut)
        expiry = later(credential.expires_at - now, cut) if credential.expires_at else None
        try:
            yield
        finally:
            if expiry:
                expiry.cancel()
            self._cuts[key].remove(cut)
            if not self._cuts[key]:
                del self._cuts[key]

    async def save_last_use(self) -> None:
        used: Mapping[str, float] = {
            k: self.last_used[k] for k in self._unsaved & self.last_used.keys()
        }
        self._unsaved = set()
        change = _TABLE.update().where(_TABLE.c.id == sa.bindparam("key"))
        if rows := [{"key": key, "last_used": when} for key, when in used.items()]:
            await self._store.write(lambda connection: connection.execute(change, rows))

    async def read_last_use(self, shown: Iterable[Credential]) -> None:
        """Other servers of a fleet may have seen a later one."""
        if self._store.is_shared:
            times = sa.select(*_TABLE.c["id", "last_used"]).where(_TABLE.c.last_used.is_not(None))
            times = times.where(_TABLE.c.id.in_([each.id for each in shown]))
            for key, when in await self._store.read(times):
                if key in self.by_id:
                    self.last_used[key] = max(when, self.last_used.get(key, 0))
