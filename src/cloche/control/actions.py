"""All that can be allowed, and which roles and scopes allow it."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from cloche.errors import InvalidArgumentError


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_VIEWER = _set(
    "sandboxes:read commands:read files:read desktop:read ports:read network:read secrets:read "
    "snapshots:read volumes:read images:read usage:read"
)
_MEMBER = _VIEWER | _set(
    "sandboxes:create sandboxes:write sandboxes:delete commands:write files:write desktop:write "
    "ports:connect ports:write network:write secrets:use secrets:write snapshots:write "
    "snapshots:export volumes:write images:write tokens:write"
)
_ADMIN = _MEMBER | _set("keys:read keys:write webhooks:read webhooks:write audit:read")
EVERY_ACTION = _ADMIN | _set("teams:read teams:write metrics:read hosts:read hosts:write")
ROLES = {"viewer": _VIEWER, "member": _MEMBER, "admin": _ADMIN, "operator": EVERY_ACTION}
"""The weakest first."""

OF_A_TOKEN = _set(
    "sandboxes:read commands:read commands:write files:read files:write desktop:read "
    "desktop:write ports:read ports:connect"
)
"""Nothing here reaches beyond one sandbox, or changes its network, secrets, size or lifetime."""


def _matching(scope: str) -> frozenset[str]:
    kind, _, verb = scope.partition(":")
    return frozenset(
        each
        for each in EVERY_ACTION
        if scope == "*" or (kind in ("*", each.split(":")[0]) and verb in ("*", each.split(":")[1]))
    )


def within(most: frozenset[str], scopes: Iterable[str] | None) -> frozenset[str]:
    return most if scopes is None else most & frozenset().union(*map(_matching, scopes))


def checked_scopes(given: Iterable[str], most: frozenset[str], holder: str) -> list[str]:
    """Each is an action, in which `*` may stand for the kind or the verb."""
    scopes = list(dict.fromkeys(each.strip().lower() for each in given))
    for scope in scopes:
        if not (found := _matching(scope)):
            like = difflib.get_close_matches(scope, EVERY_ACTION, 1)
            hint = f"Is it {like[0]}? " if like else ""
            raise InvalidArgumentError(
                f"there is no action {scope!r}", f"{hint}docs/teams.md lists the actions."
            )
        if not found & most:
            raise InvalidArgumentError(f"{holder} can't have {scope!r}", "See docs/teams.md.")
    return scopes
