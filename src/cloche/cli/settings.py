"""Flags for limits and retention, which take NAME=VALUE."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Option

from cloche import InvalidArgumentError

Team = Annotated[str | None, Option("--team", help="For the operator: the team to act in.")]
Limits = Annotated[
    list[str] | None,
    Option(
        "--limit",
        metavar="NAME=VALUE",
        help="running, cpus, memory_mib, storage_mib, requests_per_minute, spend or spend_warning. "
        "The value none removes it. Repeatable.",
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


def settings_from(pairs: list[str] | None) -> dict[str, Any] | None:
    found = {}
    for pair in (each for word in pairs or () for each in word.split(",")):
        name, _, text = (each.strip().lower() for each in pair.partition("="))
        try:
            value = _WORDS[text] if text in _WORDS else int(text) if text.isdigit() else float(text)
        except ValueError:
            raise InvalidArgumentError(f"{pair!r} is not NAME=NUMBER, or NAME=none") from None
        found[name.replace("-", "_")] = value
    return found or None


def shown(info: dict[str, Any]) -> dict[str, Any]:
    """Without the limits and periods that are not set."""
    tidied = (name for name in ("limits", "retention") if name in info)
    return info | {it: {k: v for k, v in info[it].items() if v is not None} for it in tidied}
