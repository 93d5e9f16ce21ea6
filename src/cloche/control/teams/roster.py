"""The teams, in the store and in memory."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import sqlalchemy as sa
from pydantic import Field

from cloche.config.sharing import TeamName
from cloche.control import schema
from cloche.control.ids import is_id, new_id
from cloche.control.options import PolicyDocument, Strict
from cloche.control.store import Row, Store
from cloche.control.teams.settings import Limits, Retention, merged, stored
from cloche.errors import (
    InUseError,
    InvalidArgumentError,
    LimitError,
    NameTakenError,
    TeamNotFoundError,
)
from cloche.network.policy.document import Policy
from cloche.network.policy.rules import Rule
from cloche.system.tasks import to_its_end

DEFAULT, MAX_TEAMS = "default", 10_000
_TABLE = schema.teams
_OWNED = (
    "sandboxes",
    "snapshots",
    "templates",
    "volumes",
    "images",
    "secrets",
    "webhooks",
    "ssh_keys",
)


class TeamChanges(Strict):
    """What is left out stays, inside `limits` and `retention` too."""

    limits: Limits | None = None
    retention: Retention | None = None
    network: PolicyDocument = Field(None, description="The ceiling: a policy, or false for none.")


class TeamOptions(TeamChanges):
    name: TeamName


@dataclass(frozen=True)
class Team:
    id: str
    name: str
    created: float
    limits: Limits
    retention: Retention
    ceiling: Policy | None
    request_key: str | None

    @classmethod
    def of(cls, row: Row) -> Team:
        settings = Limits.model_validate(row.limits), Retention.model_validate(row.retention)
        ceiling = Policy.parse(row.network) if row.network else None
        return cls(row.id, row.name, row.created, *settings, ceiling, row.request_key)


class Teams:
    on_change: Callable[[Team], Awaitable[None]]
    on_reload: Callable[[Team], Awaitable[None]]
    """The first is for a change made here, and the second for one made by any server."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.by_id: dict[str, Team] = {}
        self._ids: dict[str, str] = {}

    async def open(self, needed: set[str]) -> None:
        for row in await self._store.read(sa.select(_TABLE)):
            self._keep(row)
        self._store.changes.on("team", self._reload)
        for name in sorted({DEFAULT, *needed} - self._ids.keys()):
            with contextlib.suppress(NameTakenError):
                await self.create(TeamOptions(name=name), None)

    async def _reload(self, key: str) -> None:
        if rows := await self._store.read(sa.select(_TABLE).filter_by(id=key)):
            await self.on_reload(self._keep(rows[0]))
        else:
            self._forget(key)

    def _forget(self, key: str) -> None:
        if (team := self.by_id.pop(key, None)) and self._ids.get(team.name) == key:
            del self._ids[team.name]

    def _keep(self, row: Row) -> Team:
        self.by_id[row.id], self._ids[row.name] = Team.of(row), row.id
        return self.by_id[row.id]

    def look_up(self, reference: str) -> Team | None:
        return self.by_id.get(self._ids.get(reference.strip().lower(), reference))

    def find(self, reference: str) -> Team:
        if team := self.look_up(reference):
            return team
        raise not_found(reference)

    async def _write(self, change: sa.Insert | sa.Update) -> Team:
        def write(connection: sa.Connection) -> Row:
            row = connection.execute(change.returning(_TABLE)).one()
            self._store.changes.note(connection, "team", row.id)
            return row

        async def work() -> Team:
            return self._keep(await self._store.write(write, durable=True))

        return await to_its_end(work())

    async def create(self, options: TeamOptions, key: str | None) -> Team:
        if is_id(options.name, "tm"):
            raise InvalidArgumentError(f"the name {options.name!r} has the form of an id")
        async with self._store.turn("teams"):
            if team := self.look_up(options.name):
                if key and team.request_key == key:
                    return team
                raise NameTakenError(f"there is already a team named {options.name!r}")
            if len(self.by_id) >= MAX_TEAMS:
                raise LimitError(f"the server has {MAX_TEAMS} teams", "Delete some.")
            own = {"id": new_id("tm"), "name": options.name, "created": time.time()}
            values = own | _columns(Limits(), Retention(), options) | {"request_key": key}
            return await self._write(_TABLE.insert().values(values))

    async def update(self, reference: str, changes: TeamChanges) -> Team:
        async def work() -> Team:
            async with self._store.turn("teams"):
                team = self.find(reference)
                values = _columns(team.limits, team.retention, changes)
                team = await self._write(_TABLE.update().filter_by(id=team.id).values(values))
            await self.on_change(team)
            return team

        return await to_its_end(work())

    async def delete(self, team: Team) -> None:
        """With its keys. Its usage and its audit log stay for as long as the server keeps those."""
        if team.name == DEFAULT:
            raise InUseError("the team 'default' is the operator's own", "It can't be deleted.")

        def remove(connection: sa.Connection) -> None:
            for name in _OWNED:
                if connection.execute(
                    schema.metadata.tables[name].select().filter_by(team_id=team.id)
                ).first():
                    hint = f"Delete them first, with CLOCHE_TEAM={team.name}."
                    raise InUseError(f"the team still has {name.replace('_', ' ')}", hint)
            for table in (schema.api_keys, schema.agents):
                connection.execute(table.delete().filter_by(team_id=team.id))
            connection.execute(_TABLE.delete().filter_by(id=team.id))
            self._store.changes.note(connection, "team", team.id)

        async with self._store.turn("teams"):
            await self._store.write(remove, durable=True)
            self._forget(team.id)


def not_found(reference: str) -> TeamNotFoundError:
    return TeamNotFoundError(f"there is no team {reference[:80]!r}")


def _columns(limits: Limits, retention: Retention, changes: TeamChanges) -> dict[str, object]:
    values: dict[str, object] = {"limits": stored(merged(limits, changes.limits))}
    values["retention"] = stored(merged(retention, changes.retention))
    if changes.network is None or changes.network is False:
        return values | ({"network": None} if "network" in changes.model_fields_set else {})
    ceiling = Policy.parse(changes.network)
    if any(isinstance(rule, Rule) and rule.handler for rule in ceiling.allow):
        raise InvalidArgumentError("a ceiling can't have handlers", "Give them to a sandbox.")
    return values | {"network": ceiling.dump()}
