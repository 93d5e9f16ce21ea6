"""Who is calling, and what they may do. teams/guard.py makes one of these from a credential."""

from __future__ import annotations

from dataclasses import dataclass, field

from cloche.control.actions import EVERY_ACTION
from cloche.errors import ForbiddenError

_MAX_TOUCHED = 16


@dataclass(frozen=True)
class Caller:
    """With only a team, it is the server itself, acting for that team.

    An operator came by the Unix socket, and so is the user whom the server runs as.
    """

    team_id: str
    is_operator: bool = False
    may_emulate: bool = False
    actions: frozenset[str] = EVERY_ACTION
    sandbox_id: str | None = None
    """The only one that exists for it."""
    credential_id: str | None = None
    key_id: str | None = None
    """Whose limits and usage it counts in: the credential's, or that of the key that made it."""
    is_placed: bool = True
    """False while a fleet has yet to choose the host for what it makes."""
    touched: list[str] = field(default_factory=list, compare=False)
    """The ids of what it has found or made, for the audit log."""

    def require(self, action: str) -> None:
        if action not in self.actions:
            holder = "a sandbox's token" if self.sandbox_id else "this key or session"
            raise ForbiddenError(f"this needs {action}, which {holder} does not have")

    def touch(self, *ids: str) -> None:
        for each in ids:
            if each not in self.touched and len(self.touched) < _MAX_TOUCHED:
                self.touched.append(each)
