"""A network policy, from flags and a file."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cloche import InvalidArgumentError, PathNotFoundError

_MAX_FILE_BYTES = 4 << 20
_PRESETS = ("none", "packages", "public")
WHAT = "none, packages (the default), public, or a policy's JSON file"
Network = Annotated[str | None, Option(metavar="POLICY", help=f"{WHAT}.")]
Allow = Annotated[list[str] | None, Option(metavar="RULE", help="Allow this too. Repeatable.")]
Deny = Annotated[list[str] | None, Option(metavar="RULE", help="Deny this. Repeatable.")]
Secrets = Annotated[
    list[str] | None, Option("--secret", metavar="NAME", help="Give it this secret. Repeatable.")
]


def policy_from(base: str | None, allow: list[str] | None, deny: list[str] | None) -> Any:
    """None, if nothing is given."""
    policy = base if base is None or base.lower() in _PRESETS else _read(base)
    if not (allow or deny):
        return policy
    if isinstance(policy, str | None):
        word = (policy or "packages").lower()
        policy = {"allow": [] if word == "none" else [word]}
    for key, default, more in (("allow", ["packages"], allow), ("deny", [], deny)):
        if isinstance(rules := policy.get(key, default), list):
            policy[key] = [*rules, *(more or ())]
    return policy


def _read(name: str) -> str | dict[str, Any]:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            raw = file.read(_MAX_FILE_BYTES + 1)
        if len(raw) > _MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {_MAX_FILE_BYTES >> 20} MiB")
        if not isinstance(policy := json.loads(raw, object_pairs_hook=_once_each), str | dict):
            raise ValueError('it must be an object, like {"allow": [...], "deny": [...]}')
    except OSError as error:
        message = f"{name!r} is no preset, and no file that can be read: {error.strerror}"
        raise PathNotFoundError(message, f"Give {WHAT}. For one host, use --allow.") from None
    except (ValueError, RecursionError) as error:
        hint = "docs/network.md describes policies."
        raise InvalidArgumentError(f"{name} is not a policy in JSON: {error}", hint) from None
    return policy


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would keep the second `deny` and drop the first."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if (key := key.strip().lower()) in found:
            raise ValueError(f"{key!r} is given twice")
        found[key] = value
    return found
