"""Who may make, change and revoke which keys and tokens. None gets more than its maker has."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from cloche.config.sharing import Role
from cloche.control import actions
from cloche.control.access import Caller
from cloche.control.ids import is_id
from cloche.control.lifecycle_options import Seconds, Strict
from cloche.control.options import Name
from cloche.control.store import Store
from cloche.control.teams.credentials import Credential, Credentials, digest_of
from cloche.control.teams.settings import NO_LIMITS, Limits, merged
from cloche.errors import (
    ForbiddenError,
    InvalidArgumentError,
    KeyNotFoundError,
    LimitError,
    NameTakenError,
)

MAX_KEYS, MAX_TOKENS, LONGEST_TOKEN = 10_000, 1000, 30 * 86_400
FROM_FILE, FROM_VARIABLE = "api-key", "CLOCHE_API_KEY"
Scopes = Annotated[
    list[Annotated[str, Field(max_length=64)]] | None,
    Field(min_length=1, max_length=64, description="Actions, such as `files:read` or `files:*`."),
]


class KeyOptions(Strict):
    name: Name
    role: Role = "member"
    scopes: Scopes = None
    expires_in: Seconds | None = Field(None, description="Seconds. By default it never expires.")
    limits: Limits | None = None


class TokenOptions(Strict):
    name: Name = Field("token", description="For the audit log.")
    scopes: Scopes = None
    expires_in: float = Field(3600, gt=0, le=LONGEST_TOKEN, description="Seconds.")


class Keys:
    def __init__(self, store: Store, credentials: Credentials) -> None:
        self._all, self._turn = credentials, store.turn

    async def set_own(self, team_id: str, given: Mapping[str, str | None], role: str) -> None:
        """The server's own keys, by name. None withdraws one."""
        wanted = {secret: name for name, secret in given.items() if secret}
        digests = set(map(digest_of, wanted))
        ours = [each for each in self._all.where(team_id=team_id, kind="key") if each.name in given]
        await self._all.end([each for each in ours if each.sha256 not in digests], for_good=True)
        for each in (each for each in ours if each.sha256 in digests and each.role != role):
            await self._all.save(replace(each, role=role))
        for secret, name in wanted.items():
            if not (
                self._all.with_secret(secret) or re.match("cloche_(token|login|session)_", secret)
            ):
                await self._all.issue(Credential(team_id=team_id, name=name, role=role), secret)

    def listed(self, caller: Caller, sandbox_id: str | None = None) -> list[Credential]:
        """Without a sandbox: keys, and people's logins and sessions."""
        found = self._all.where(team_id=caller.team_id, sandbox_id=sandbox_id, revoked_at=None)
        return [each for each in found if each.kind == "key" or each.is_live]

    def find(self, caller: Caller, reference: str, sandbox_id: str | None = None) -> Credential:
        for each in self.listed(caller, sandbox_id):
            if reference == each.id or (reference == each.name and each.kind == "key"):
                caller.touch(each.id)
                return each
        raise KeyNotFoundError(f"there is no {'token' if sandbox_id else 'key'} {reference!r}")

    def lasting(self, caller: Caller, seconds: float) -> float:
        """For what a caller hands on, which must not outlast its credential."""
        own = self._all.by_id.get(caller.credential_id or "")
        return min(seconds, own.ends - time.time() if own else math.inf)

    def check_authority(self, caller: Caller, over: frozenset[str]) -> None:
        """For making, changing or revoking a key with those actions."""
        if beyond := over - caller.actions:
            raise ForbiddenError(f"that key has {min(beyond)}, which you don't have yourself")
        if (own := self._all.by_id.get(caller.key_id or "")) and own.limits != NO_LIMITS:
            raise ForbiddenError("a key with limits can't make, change or revoke keys")

    async def create(
        self, caller: Caller, options: KeyOptions, key: str | None
    ) -> tuple[Credential, str]:
        most, holder = actions.ROLES[options.role], f"the role {options.role}"
        if options.name in (FROM_FILE, FROM_VARIABLE) or is_id(options.name, "ky"):
            raise InvalidArgumentError(f"the name {options.name!r} is reserved")
        draft = Credential(
            team_id=caller.team_id,
            name=options.name,
            role=options.role,
            scopes=options.scopes and actions.checked_scopes(options.scopes, most, holder),
            limits=options.limits or NO_LIMITS,
            expires_at=options.expires_in and time.time() + options.expires_in,
        )
        self.check_authority(caller, draft.actions)
        return await self._issue(caller, draft, key, options, MAX_KEYS)

    async def create_token(
        self, caller: Caller, sandbox_id: str, options: TokenOptions, key: str | None
    ) -> tuple[Credential, str]:
        most = actions.OF_A_TOKEN & caller.actions
        scopes = options.scopes and actions.checked_scopes(options.scopes, most, "this token")
        draft = Credential(
            team_id=caller.team_id,
            name=options.name,
            kind="token",
            role="member",
            scopes=sorted(actions.within(most, scopes)),
            expires_at=time.time() + self.lasting(caller, options.expires_in),
            parent_id=caller.credential_id,
            sandbox_id=sandbox_id,
        )
        return await self._issue(caller, draft, key, options, MAX_TOKENS)

    async def _issue(
        self, caller: Caller, draft: Credential, key: str | None, options: Strict, most: int
    ) -> tuple[Credential, str]:
        """A secret can't be shown twice, so a retry gives the same one a new secret."""
        mark = key and digest_of(f"{caller.credential_id} {key} {options.model_dump_json()}")
        async with self._turn(f"keys {caller.team_id}"):
            others = [c for c in self.listed(caller, draft.sandbox_id) if c.kind == draft.kind]
            if earlier := next((c for c in others if mark and c.request_key == mark), None):
                draft = earlier
            elif draft.kind == "key" and any(each.name == draft.name for each in others):
                raise NameTakenError(f"there is already a key named {draft.name!r}")
            elif len(others) >= most:
                raise LimitError(f"there are {most} {draft.kind}s already", "Revoke some.")
            caller.touch(draft.id)
            return await self._all.issue(replace(draft, request_key=mark))

    async def set_limits(self, caller: Caller, reference: str, changes: Limits) -> Credential:
        async with self._turn(f"keys {caller.team_id}"):
            self.check_authority(caller, (found := self.find(caller, reference)).actions)
            if found.kind != "key":
                raise InvalidArgumentError(f"a {found.kind} has only its team's limits")
            await self._all.save(found := replace(found, limits=merged(found.limits, changes)))
            return found

    async def revoke(self, caller: Caller, reference: str, sandbox_id: str | None = None) -> None:
        async with self._turn(f"keys {caller.team_id}"):
            found = self.find(caller, reference, sandbox_id)
            if not sandbox_id:
                self.check_authority(caller, found.actions)
            if found.kind == "key" and found.name in (FROM_FILE, FROM_VARIABLE):
                hint = "Remove the file or the variable of that name, and restart the server."
                raise InvalidArgumentError(f"{found.name} is the server's own key", hint)
            await self._all.end([found])
