"""The coding agents that a team can run, and the model keys that they need."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import replace

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.agent_definitions import BUILT_IN, Definition, Key
from cloche.control.networks import Terms
from cloche.control.options import SandboxOptions
from cloche.control.store import Store
from cloche.control.vault import Vault
from cloche.errors import AgentNotFoundError, InvalidArgumentError, LimitError, ModelKeyError
from cloche.network.policy.judge import Judge
from cloche.network.policy.rules import Rule

MAX_AGENTS = 200
_MAX_BYTES = 64 << 10
_TABLE = schema.agents
Keys = Mapping[str, Key]


class AgentCatalog:
    """A team's own comes before a built-in one of the same name."""

    def __init__(self, store: Store, vault: Vault) -> None:
        self._store, self._vault = store, vault

    async def own(self, caller: Caller) -> dict[str, Definition]:
        rows = await self._store.read(_TABLE.select().filter_by(team_id=caller.team_id))
        return {row.name: Definition.model_validate(row.definition) for row in rows}

    async def with_its_image(self, caller: Caller, options: SandboxOptions) -> SandboxOptions:
        """Of a sandbox for an agent, which is told of nothing else to start from."""
        if options.agent is None or options.image or options.snapshot or options.template:
            return options
        return options.model_copy(update={"image": (await self.find(caller, options.agent)).image})

    async def find(self, caller: Caller, name: str) -> Definition:
        """A team's own definitions exist only for those who may read them."""
        own = await self.own(caller) if "images:read" in caller.actions else {}
        if not (found := (known := BUILT_IN | own).get(name)):
            hint = f"Choose from {', '.join(sorted(known))}, or register it."
            raise AgentNotFoundError(f"there is no agent {name[:80]!r}", hint)
        return found

    async def register(self, caller: Caller, name: str, definition: Definition) -> None:
        if len(ascii(fields := definition.model_dump(exclude_defaults=True))) > _MAX_BYTES:
            raise InvalidArgumentError(f"an agent's definition is {_MAX_BYTES >> 10} KiB or less")
        key = {"team_id": caller.team_id, "name": name}

        def put(connection: sa.Connection) -> None:
            connection.execute(_TABLE.delete().filter_by(**key))
            count = sa.select(sa.func.count()).where(_TABLE.c.team_id == caller.team_id)
            if (connection.scalar(count) or 0) >= MAX_AGENTS:
                raise LimitError(f"the team has registered {MAX_AGENTS} agents", "Remove some.")
            connection.execute(_TABLE.insert(), key | {"definition": fields})

        await self._store.write(put, durable=True)

    async def unregister(self, caller: Caller, name: str) -> None:
        if name not in await self.own(caller):
            await self.find(caller, name)
            raise InvalidArgumentError(f"the agent {name!r} is built in", "It can't be removed.")
        removal = _TABLE.delete().filter_by(team_id=caller.team_id, name=name)
        await self._store.write(lambda connection: connection.execute(removal), durable=True)

    def equip(self, caller: Caller, name: str, keys: Keys, terms: Terms) -> Terms:
        """With the keys that it was given, or else the first that the team has, and their hosts."""
        if not keys:
            return terms
        given = self._vault.credentials(caller.team_id, [it for it in terms.secrets if it in keys])
        if not (chosen := given or self._vault.credentials(caller.team_id, list(keys))[:1]):
            raise _no_key(name, keys)
        policy = terms.policy.plus([host for key in chosen for host in key.usage.hosts], [])
        names = (*terms.secrets, *(key.name for key in chosen))
        return replace(terms, policy=policy, secrets=tuple(dict.fromkeys(names)))

    def check_key(self, caller: Caller, name: str, keys: Keys, box: str, terms: Terms) -> None:
        """Or the agent would try for minutes, and then say something vaguer."""
        if not keys:
            return
        seen = [it for it in keys if "secrets:read" in caller.actions or it in terms.secrets]
        if not (usable := self._vault.credentials(caller.team_id, seen)):
            raise _no_key(name, keys)
        if not (given := [each for each in usable if each.name in terms.secrets]):
            raise ModelKeyError(
                f"the agent {name!r} needs the secret {usable[0].name}, which the sandbox lacks",
                f"Run `cloche secret grant {box} {usable[0].name}`, or create it with `agent`.",
            )
        judge, rules = Judge(terms.policy, (), ()), [it for key in given for it in key.usage.hosts]
        hosts = [str(Rule.parse(rule).host) for rule in rules]
        if not any(_may_be_reached(judge, host) for host in hosts):
            raise ModelKeyError(
                f"the agent {name!r} needs {hosts[0]}, which the sandbox's network policy refuses",
                f"Run `cloche net allow {box} {shlex.quote(rules[0])}`.",
            )


def _may_be_reached(judge: Judge, host: str) -> bool:
    """Only a plain name is judged here."""
    is_a_name = "/" not in host and "*" not in host
    return not is_a_name or judge.may_look_up(host) or judge.has_handler(host)


def _no_key(name: str, keys: Keys) -> ModelKeyError:
    first, key = next(iter(keys.items()))
    flags = [word for host in key.hosts or ["HOST"] for word in ("--host", host)]
    flags += ["--header", key.header] if key.header else []
    return ModelKeyError(
        f"the agent {name!r} needs a model key, in the secret {' or '.join(keys)}",
        f"Run `cloche secret set {first} {shlex.join(flags)}`.",
    )
