"""Public keys that may log in to any of a team's sandboxes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.registry import Kind, Registry, Request
from cloche.control.store import Row, Store
from cloche.errors import NameTakenError, SandboxNotFoundError, SshKeyNotFoundError

_TABLE = schema.ssh_keys
_KIND = Kind(_TABLE, "SSH key", "sk", SshKeyNotFoundError, "ready", durable=True)


class SshKeys:
    def __init__(self, store: Store, host_id: str, sandboxes: Registry) -> None:
        self._store, self._sandboxes = store, sandboxes
        self.registry = Registry(store, _KIND, host_id, self._free)
        self.on_removed: Callable[[str], None] = lambda key_id: None
        store.changes.on("ssh key", self._heard_of)

    async def _free(self, key_id: str) -> None:
        self.on_removed(key_id)
        await self._store.changes.tell("ssh key", key_id)

    async def _heard_of(self, key_id: str) -> None:
        self.on_removed(key_id)

    async def add(
        self, caller: Caller, name: str, public_key: str, fingerprint: str, key: str | None
    ) -> Row:
        request = Request(caller, key, [name, fingerprint])
        values: dict[str, object] = {"name": name, "public_key": public_key}
        async with self._store.turn("ssh keys"):
            if made := await self.registry.made_for(request):
                return made
            if row := await self.with_fingerprint(fingerprint):
                if row.team_id != caller.team_id:
                    raise NameTakenError("that key is another team's", "Make one for each team.")
                message = f"that key is registered already, as {row.name!r}"
                raise NameTakenError(message, "It works as it is.")
            return (await self.registry.create(request, values | {"fingerprint": fingerprint}))[0]

    async def with_fingerprint(self, fingerprint: str) -> Row | None:
        same = _TABLE.select().filter_by(fingerprint=fingerprint, state="ready")
        return next(iter(await self._store.read(same)), None)

    async def opened_by(self, key: Row, reference: str) -> tuple[Caller, str] | None:
        """Whose login it is, and the sandbox's id."""
        with contextlib.suppress(SandboxNotFoundError):
            caller = Caller(key.team_id)
            return caller, (await self._sandboxes.find(caller, reference)).id
        return None

    async def certified(self, sandbox_id: str) -> tuple[Caller, str] | None:
        """Precondition: a certificate of this server's names the sandbox."""
        rows = await self._store.read(schema.sandboxes.select().filter_by(id=sandbox_id))
        return (Caller(rows[0].team_id), sandbox_id) if rows else None
