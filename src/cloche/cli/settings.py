"""Flags for limits and retention, which take NAME=VALUE."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Option

from cloche import InvalidArgumentError

_LIMITS = (
    "running",
    "cpus",
    "memory_mib",
    "storage_mib",
    "requests_per_minute",
    "spend",
    "spend_warning",
)
_RETENTION = ("audit_days", "usage_days", "snapshot_days", "output_days", "zero")
Team = Annotated[str | None, Option("--team", help="For the operator: the team to act in.")]
Limits = Annotated[
    list[str] | None,
    Option(
        "--limit",
        metavar="NAME=VALUE",
        help=f"{', '.join(_LIMITS)}. The value none removes it. Repeatable.",
    ),
]
Retention = Annotated[
    list[str] | None,
    Option(
        "--retention",
        metavar="NAME=VALUE",
        help="audit_days, usage_days, snapshot_days, output_days, or zero=true. Repeatable.",
    ),
]
_WORDS = {"none": None, "true": True, "false": False}


def limits_from(pairs: list[str] | None) -> dict[str, Any] | None:
    return _settings(pairs, _LIMITS)


def retention_from(pairs: list[str] | None) -> dict[str, Any] | None:
    return _settings(pairs, _RETENTION)


def _settings(pairs: list[str] | None, names: tuple[str, ...]) -> dict[str, Any] | None:
    found = {}
    for pair in (each for word in pairs or () for each in word.split(",")):
        name, _, text = (each.strip().lower() for each in pair.partition("="))
        try:
            value = _WORDS[text] if text in _WORDS else int(text) if text.isdigit() else float(text)
        except ValueError:
            raise InvalidArgumentError(
                f"{pair!r} is not NAME=VALUE", "A value is a number, none, true or false."
            ) from None
        if (name := name.replace("-", "_")) not in names:
            raise InvalidArgumentError(f"there is no setting {name!r}", f"Give {', '.join(names)}.")
        found[name] = value
    return found or None


def shown(info: dict[str, Any]) -> dict[str, Any]:
    """Without the limits and periods that are not set."""
    tidied = (name for name in ("limits", "retention") if name in info)
    return info | {it: {k: v for k, v in info[it].items() if v is not None} for it in tidied}
