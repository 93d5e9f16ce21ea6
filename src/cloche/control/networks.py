"""Each sandbox's policy and secrets: kept in the store, and granted to its gateway."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from cloche.control.access import Caller
from cloche.control.options import MAX_SECRETS_GIVEN, SandboxOptions
from cloche.control.registry import Registry
from cloche.control.store import Row
from cloche.control.surroundings import Surroundings
from cloche.control.teams.roster import Teams
from cloche.control.vault import Vault
from cloche.errors import (
    ClocheError,
    ConfigError,
    ForbiddenError,
    GuestError,
    InvalidArgumentError,
    LimitError,
    NotListeningError,
    UnsupportedError,
)
from cloche.host import inbound
from cloche.host.activity import BRIEF
from cloche.host.host import Host
from cloche.host.sandbox import Sandbox
from cloche.images.recipes import DEFAULT
from cloche.network.pipes import Pipe
from cloche.network.policy import ceiling
from cloche.network.policy.document import PACKAGES, Policy
from cloche.network.policy.rules import Rule
from cloche.network.resolver import Unreachable
from cloche.network.scope import Grant
from cloche.network.secrets.injection import MAX_INJECTIONS, Injection

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Terms:
    policy: Policy
    secrets: tuple[str, ...]
    injections: bytes | None = None
    """Sealed by Networks.sealed()."""

    @property
    def has_secrets(self) -> bool:
        return bool(self.secrets or self.injections)

    @classmethod
    def of(cls, row: Row) -> Terms:
        """A stored policy that can't be read allows nothing, and keeps no server from starting."""
        try:
            policy = Policy.parse(row.network)
        except InvalidArgumentError as error:
            log.error("%s has no network until it is given a policy: %s", row.id, error.message)
            policy = Policy()
        return cls(policy, tuple(row.secrets), row.injections)

    def columns(self) -> dict[str, object]:
        own = {"network": self.policy.dump(), "secrets": list(self.secrets)}
        return own | {"injections": self.injections}


@dataclass(frozen=True)
class _Holder:
    team_id: str
    name: str | None
    terms: Terms


class Networks:
    def __init__(
        self, host: Host, sandboxes: Registry, vault: Vault, teams: Teams, fleet: Surroundings
    ) -> None:
        self._fleet = fleet
        self._host, self._sandboxes, self._vault, self._teams = host, sandboxes, vault, teams
        self._holders: dict[str, _Holder] = {}
        self._changing = asyncio.Lock()
        self.awake: Callable[[str], Awaitable[Sandbox]] | None = None
        vault.on_change = self._on_secret_changed

    async def terms_for(self, caller: Caller, options: SandboxOptions, saved: Row | None) -> Terms:
        """What is not asked for is the snapshot's, or the default."""
        terms = Terms.of(saved) if saved else Terms(Policy.parse(PACKAGES), ())
        if options.network is not None:
            terms = replace(terms, policy=Policy.parse(options.network), injections=None)
            self._check_ceiling(caller.team_id, terms.policy, Policy())
        if options.secrets is not None:
            await self._vault.check_usable(caller, options.secrets)
            terms = replace(terms, secrets=tuple(dict.fromkeys(options.secrets)))
        self._host.commons.check(terms.policy)
        if terms.has_secrets:
            caller.require("secrets:use")
        return terms

    def sealed(self, caller: Caller, injections: Sequence[Injection]) -> bytes | None:
        """For Terms. Forks and snapshots have them too, until they are given another policy."""
        if not injections:
            return None
        caller.require("secrets:use")
        if len(injections) > MAX_INJECTIONS:
            raise InvalidArgumentError(f"headers can be added by {MAX_INJECTIONS} rules at most")
        for each in injections:
            each.check()
        plain = json.dumps([[each.host, dict(each.headers)] for each in injections])
        return self._vault.seal(plain.encode(), f"injections {caller.team_id}".encode())

    def unsealed(self, team_id: str, terms: Terms) -> list[Injection]:
        try:
            sealed, bound_to = terms.injections, f"injections {team_id}".encode()
            rules = json.loads(self._vault.unseal(sealed, bound_to)) if sealed else []
        except ConfigError as error:
            log.error("a sandbox's headers are not added: %s", error.message)
            return []
        return [Injection(*each) for each in rules]

    def ceiling_of(self, team_id: str) -> Policy | None:
        return self._teams.find(team_id).ceiling

    def _check_ceiling(self, team_id: str, policy: Policy, had: Policy) -> None:
        """The gateway holds it in any case. This refuses by name a new rule that is of no use."""
        if most := self.ceiling_of(team_id):
            host = self._host
            judge = host.commons.judge(most, host.sources.of(host.assets.built(DEFAULT) or ""))
            for rule in policy.allow:
                if (
                    isinstance(rule, Rule)
                    and rule not in had.allow
                    and ceiling.wholly_over(rule, judge)
                ):
                    raise ForbiddenError(
                        f"the rule {rule.text!r} is over the team's ceiling", ceiling.HINT
                    )

    def regrant_team(self, team_id: str) -> None:
        for sandbox_id, holder in self._holders.items():
            if holder.team_id == team_id:
                self._host.regrant(sandbox_id)

    def enrol(self, sandbox_id: str, team_id: str, name: str | None, terms: Terms) -> None:
        self._holders[sandbox_id] = _Holder(team_id, name, terms)

    def forget(self, sandbox_id: str) -> None:
        self._holders.pop(sandbox_id, None)

    def terms_of(self, sandbox_id: str) -> Terms:
        return self._holders[sandbox_id].terms

    def grant_for(self, sandbox_id: str) -> Grant:
        if not (holder := self._holders.get(sandbox_id)):
            return Grant()
        team, terms = holder.team_id, holder.terms
        identity = {"sub": sandbox_id, "name": holder.name, "team": team}
        secrets = self._vault.credentials(team, terms.secrets)
        reach, injections = partial(self._reach, team), self.unsealed(team, terms)
        return Grant(terms.policy, secrets, identity, reach, self.ceiling_of(team), injections)

    async def change(self, sandbox_id: str, how: Callable[[Terms], Terms]) -> Terms:
        """It is in force when this returns. If it is refused, nothing has changed."""
        return await self._sandboxes.tasks.finish(self._change(sandbox_id, how))

    async def _change(self, sandbox_id: str, how: Callable[[Terms], Terms]) -> Terms:
        async with self._changing:
            sandbox, holder = self._host.sandbox(sandbox_id), self._holders[sandbox_id]
            if len((terms := how(holder.terms)).secrets) > MAX_SECRETS_GIVEN:
                raise LimitError(f"a sandbox can have {MAX_SECRETS_GIVEN} secrets")
            if terms.policy != holder.terms.policy:
                self._host.commons.check(terms.policy)
                self._check_ceiling(holder.team_id, terms.policy, holder.terms.policy)
            sandbox.check_network(terms.policy)
            await self._sandboxes.update(sandbox_id, True, **terms.columns())
            if sandbox_id in self._holders:
                self._holders[sandbox_id] = replace(holder, terms=terms)
                self._host.regrant(sandbox_id)
            return terms

    async def change_secrets(
        self, caller: Caller, sandbox_id: str, add: Sequence[str] = (), remove: Sequence[str] = ()
    ) -> Terms:
        await self._vault.check_usable(caller, add)

        def changed(terms: Terms) -> Terms:
            names = (name for name in (*terms.secrets, *add) if name not in remove)
            return replace(terms, secrets=tuple(dict.fromkeys(names)))

        return await self.change(sandbox_id, changed)

    def _on_secret_changed(self, team_id: str, name: str) -> None:
        for sandbox_id, holder in self._holders.items():
            if holder.team_id == team_id and name in holder.terms.secrets:
                self._host.regrant(sandbox_id)

    async def dial_here(self, sandbox_id: str, port: int) -> Pipe:
        assert self.awake
        with (sandbox := await self.awake(sandbox_id)).activity.used(BRIEF):
            return await inbound.dial(sandbox, port)

    async def _reach(self, team_id: str, reference: str, port: int) -> Pipe:
        try:
            row = await self._sandboxes.find_made(Caller(team_id), reference)
            return await self._fleet.dial(row, port) or await self.dial_here(row.id, port)
        except (NotListeningError, LimitError, UnsupportedError, GuestError) as error:
            raise Unreachable(f"{reference!r}: {error.message}") from None
        except ClocheError:
            raise Unreachable(f"no sandbox {reference!r} is running") from None
