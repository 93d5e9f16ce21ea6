"""Who may see which port of a sandbox: anyone, or those who hold a link."""

from __future__ import annotations

import asyncio
import contextlib
import enum
import math
import secrets
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.store import Row, Store
from cloche.control.tokens import Seal, Token
from cloche.errors import InvalidArgumentError, LimitError, SandboxNotFoundError
from cloche.system.tasks import to_its_end

MAX_PREVIEWS, MAX_REVOKED = 256, 1000
_TABLE, _SWITCHES = schema.previews, ("public", "as_localhost", "service_workers")


class Station(enum.IntEnum):
    """Links to the screen and the browser are those of previews, with numbers that no port has."""

    WATCH, CONTROL, DEVTOOLS = 70_001, 70_002, 70_003


STATIONS = frozenset(Station)


@dataclass(frozen=True)
class Place:
    """A port that another vendor's door has opened without a preview."""

    sandbox_id: str
    port: int


@dataclass(frozen=True, eq=False)
class _Visit:
    port: int
    token: Token | None
    cut: Callable[[], object]
    has_a_preview: bool


class Previews:
    def __init__(self, store: Store, folder: Path, max_visits: int) -> None:
        folder.mkdir(exist_ok=True)
        self._store, self._seal, self._max_visits = store, Seal(folder / "links.json"), max_visits
        self._rows: dict[str, dict[int, Row]] = {}
        self._visits: dict[str, set[_Visit]] = defaultdict(set)
        self._changing = asyncio.Lock()
        self.departed: deque[str] = deque(maxlen=1000)
        """Sandboxes whose visitors may be told that they have gone."""

    async def take_up(self, sandboxes: sa.ColumnElement[bool]) -> None:
        query = sa.select(_TABLE).join(schema.sandboxes).where(sandboxes)
        for row in await self._store.read(query):
            self._rows.setdefault(row.sandbox_id, {})[row.port] = row

    def of(self, sandbox_id: str) -> list[Row]:
        rows = sorted(self._rows.get(sandbox_id, {}).items())
        return [row for port, row in rows if port not in STATIONS]

    def find(self, sandbox_id: str, port: int) -> Row | None:
        return self._rows.get(sandbox_id, {}).get(port)

    async def open(self, sandbox: Row, port: int, **settings: bool) -> Row:
        """Private, unless it is or has been made public."""
        async with self._changing:
            if not (row := self.find(sandbox.id, port)):
                if port not in STATIONS and len(self.of(sandbox.id)) >= MAX_PREVIEWS:
                    hint = "Close some, with `cloche preview rm`."
                    raise LimitError(f"the sandbox has {MAX_PREVIEWS} previews", hint)
                own = {"sandbox_id": sandbox.id, "port": port, "team_id": sandbox.team_id}
                own |= {"created": time.time()} | dict.fromkeys(_SWITCHES, False)
                await self._write(sandbox.id, _TABLE.insert().values(own | _unlinked() | settings))
            elif any(getattr(row, name) != value for name, value in settings.items()):
                await self._write(sandbox.id, _TABLE.update().where(_is(row)).values(settings))
            return self._rows[sandbox.id][port]

    async def close(self, sandbox_id: str, port: int) -> None:
        async with self._changing:
            if row := self.find(sandbox_id, port):
                await self._write(sandbox_id, _TABLE.delete().where(_is(row)))

    def link(self, row: Row, seconds: float) -> Token:
        expires_at = math.ceil(time.time() + seconds)
        return self._seal.issue(row.salt, row.port, row.sandbox_id, expires_at)

    async def revoke(self, sandbox_id: str, link: str) -> None:
        """One that no longer works needs no revoking."""
        if not (token := Token.find(link)) or token.sandbox_id != sandbox_id:
            raise InvalidArgumentError(
                "that is not a link to this sandbox", "Give the whole link, or its token."
            )
        async with self._changing:
            if (row := self.find(sandbox_id, token.port)) and self.accepts(row, token):
                revoked = {nonce: end for nonce, end in row.revoked.items() if end > time.time()}
                if len(revoked) >= MAX_REVOKED:
                    message = f"the port has {MAX_REVOKED} revoked links that have yet to expire"
                    raise LimitError(message, "Revoke all of the port's links at once.")
                revoked[token.nonce] = token.expires_at
                change = _TABLE.update().where(_is(row)).values(revoked=revoked)
                await self._write(sandbox_id, change)

    async def revoke_all(self, sandbox_id: str, port: int | None) -> None:
        change = _TABLE.update().where(_TABLE.c.sandbox_id == sandbox_id).values(_unlinked())
        async with self._changing:
            await self._write(sandbox_id, change.where(_TABLE.c.port == port) if port else change)

    async def _write(self, sandbox_id: str, change: sa.Executable) -> None:
        def write(connection: sa.Connection) -> list[Row]:
            connection.execute(change)
            return list(connection.execute(_TABLE.select().filter_by(sandbox_id=sandbox_id)))

        async def work() -> None:
            try:
                rows = await self._store.write(write, durable=True)
            except sa.exc.IntegrityError:
                raise SandboxNotFoundError("the sandbox has been deleted") from None
            self._rows[sandbox_id] = {row.port: row for row in rows}
            self._review(sandbox_id)

        await to_its_end(work())

    def forget(self, sandbox_id: str) -> None:
        self._rows.pop(sandbox_id, None)
        for visit in list(self._visits.get(sandbox_id, ())):
            visit.cut()

    def accepts(self, row: Row, token: Token) -> bool:
        is_for_it = (token.sandbox_id, token.port) == (row.sandbox_id, row.port)
        is_live = token.expires_at > time.time() and token.nonce not in row.revoked
        return is_for_it and is_live and self._seal.is_ours(row.salt, token)

    def _review(self, sandbox_id: str) -> None:
        for visit in list(self._visits.get(sandbox_id, ())):
            if not ((row := self.find(sandbox_id, visit.port)) or visit.has_a_preview):
                continue
            if not (row and (row.public or (visit.token and self.accepts(row, visit.token)))):
                visit.cut()

    def _expire(self, sandbox_id: str, visit: _Visit) -> None:
        if not ((row := self.find(sandbox_id, visit.port)) and row.public):
            visit.cut()

    @contextlib.contextmanager
    def visit(
        self, row: Row | Place, token: Token | None, cut: Callable[[], object]
    ) -> Iterator[None]:
        """For one request or WebSocket, which is cut if its right ends before the block does."""
        key = row.sandbox_id
        if len(visits := self._visits[key]) >= self._max_visits:
            raise LimitError(f"the sandbox has its limit of {self._max_visits} requests under way")
        visits.add(visit := _Visit(row.port, token, cut, not isinstance(row, Place)))
        later = asyncio.get_running_loop().call_later
        expiry = later(token.expires_at - time.time(), self._expire, key, visit) if token else None
        try:
            yield
        finally:
            if expiry:
                expiry.cancel()
            visits.remove(visit)
            if not visits:
                del self._visits[key]


def _is(row: Row) -> sa.ColumnElement[bool]:
    return sa.and_(_TABLE.c.sandbox_id == row.sandbox_id, _TABLE.c.port == row.port)


def _unlinked() -> dict[str, object]:
    return {"salt": secrets.token_hex(16), "revoked": {}}
