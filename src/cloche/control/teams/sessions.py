"""The console's sessions. Each begins with a ticket, which serves once."""

from __future__ import annotations

import secrets
import time
from dataclasses import dataclass, replace

from cloche.config.sharing import SsoSettings
from cloche.control.access import Caller
from cloche.control.actions import ROLES
from cloche.control.ids import new_id
from cloche.control.teams import roster
from cloche.control.teams.credentials import Credential, Credentials
from cloche.control.teams.roster import Team, Teams
from cloche.errors import AuthenticationError, ForbiddenError

_TICKET_SECONDS, _SESSION_HOURS = 300, 12
MAX_SESSIONS = 100
"""Of each key or person, and as many tickets. The oldest gives way."""


@dataclass(frozen=True)
class _Ticket:
    draft: Credential
    replaces: str | None
    expires_at: float


class Sessions:
    def __init__(self, teams: Teams, credentials: Credentials, sso: SsoSettings | None) -> None:
        self._teams, self._credentials = teams, credentials
        self._grants = sso.groups if sso else []
        self._seconds = 3600 * (sso.session_hours if sso else _SESSION_HOURS)
        self._tickets: dict[str, _Ticket] = {}

    def _roles(self, groups: list[str]) -> dict[str, str]:
        """The highest that the groups give in each team, by its id. An operator is one in all."""
        given = [each for each in self._grants if each.group in groups]
        if any(each.role == "operator" for each in given):
            return dict.fromkeys(self._teams.by_id, "operator")
        given.sort(key=lambda each: list(ROLES).index(each.role))
        return {team.id: each.role for each in given if (team := self._teams.look_up(each.team))}

    async def review(self) -> None:
        """People whom config.toml no longer gives their role are signed out."""
        people = [each for each in self._credentials.by_id.values() if each.groups is not None]
        await self._credentials.end(
            each for each in people if self._roles(each.groups or []).get(each.team_id) != each.role
        )

    def teams_of(self, caller: Caller) -> list[Team]:
        own = self._credentials.by_id.get(caller.credential_id or "")
        ids = [caller.team_id]
        if "teams:write" in caller.actions:
            ids = list(self._teams.by_id)
        elif own and own.kind == "session" and own.groups:
            ids = list(self._roles(own.groups))
        return sorted((self._teams.by_id[key] for key in ids), key=lambda team: team.name)

    def for_person(self, name: str, groups: list[str]) -> tuple[str, Credential]:
        if not (roles := self._roles(groups)):
            hint = "The operator maps groups to teams in config.toml."
            raise ForbiddenError(f"none of the groups of {name} has a role here", hint)
        known = [each.group for each in self._grants if each.group in groups]
        named = (self._teams.look_up(each.team) for each in self._grants if each.group in known)
        # An operator's group may name a team that has gone.
        team_id = next((team.id for team in named if team), next(iter(roles)))
        draft = self._draft(team_id, name, roles[team_id], groups=list(dict.fromkeys(known)))
        return self._ticket(draft), draft

    def _draft(
        self, team_id: str, name: str, role: str, groups: list[str] | None = None
    ) -> Credential:
        ends = time.time() + self._seconds
        return Credential(
            team_id=team_id, name=name, kind="session", role=role, groups=groups, expires_at=ends
        )

    def for_caller(self, caller: Caller, team: str | None) -> str:
        """A session's ticket moves that session to another team. Any other makes a new one."""
        chosen = self._teams.find(team or caller.team_id)
        if chosen not in self.teams_of(caller):
            raise roster.not_found(team or "")
        if not (own := self._credentials.by_id.get(caller.credential_id or "")):
            return self._ticket(self._draft(chosen.id, "operator", "operator"))
        if own.kind == "session":
            role = self._roles(own.groups or []).get(chosen.id, own.role)
            return self._ticket(replace(own, team_id=chosen.id, role=role, id=new_id("ky")), own.id)
        draft = self._draft(chosen.id, own.name, own.role)
        ends = min(draft.ends, own.ends)
        return self._ticket(replace(draft, scopes=own.scopes, parent_id=own.id, expires_at=ends))

    def _ticket(self, draft: Credential, replaces: str | None = None) -> str:
        now = time.time()
        self._tickets = {key: each for key, each in self._tickets.items() if each.expires_at > now}
        same = [key for key, each in self._tickets.items() if _holder(each.draft) == _holder(draft)]
        for key in same[: -MAX_SESSIONS + 1]:
            del self._tickets[key]
        self._tickets[ticket := secrets.token_hex(24)] = _Ticket(
            draft, replaces, now + _TICKET_SECONDS
        )
        return ticket

    async def begin(self, ticket: str) -> tuple[Credential, str]:
        found, known = self._tickets.pop(ticket, None), self._credentials.by_id
        old = known.get(found.replaces) if found and found.replaces else None
        is_good = (
            found and found.expires_at > time.time() and found.draft.team_id in self._teams.by_id
        )
        if not (found and is_good) or (found.replaces and not (old and old.is_live)):
            raise AuthenticationError("this link has been used, or has expired", "Ask for another.")
        same = [
            c for c in self._credentials.where(kind="session") if _holder(c) == _holder(found.draft)
        ]
        await self._credentials.end([old] if old else same[: -MAX_SESSIONS + 1])
        return await self._credentials.issue(found.draft)


def _holder(session: Credential) -> str:
    return session.parent_id or session.name
