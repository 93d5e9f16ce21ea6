"""Flags for how long a sandbox lasts, how it is looked after, and what it has mounted."""

from __future__ import annotations

import os
import re
from typing import Annotated, Any, Literal

from typer import Option

from cloche import InvalidArgumentError

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_TIME = re.compile(r"(\d+(?:\.\d+)?) ?([smhd]?)", re.ASCII)


def _time(help: str) -> Any:
    return Option(metavar="TIME", help=f"{help}: 90, 10m, 2h, 7d or none.")


Lifetime = Annotated[str | None, _time("From now until --on-expiry is done")]
OnExpiry = Annotated[str | None, Option(help="delete (the default), stop or pause.")]
IdleTimeout = Annotated[str | None, _time("Pause it when it has been idle this long")]
SnapshotEvery = Annotated[str | None, _time("Take automatic snapshots at this interval")]
QueueTimeout = Annotated[str | None, _time("Wait this long for room, if there is none")]
Keep = Annotated[int | None, Option(help="How many automatic snapshots stay (default 10).")]
KeepFor = Annotated[str | None, _time("How long each automatic snapshot stays")]
Volumes = Annotated[
    list[str] | None, Option("--volume", "-v", metavar="NAME:PATH[:ro]", help="Repeatable.")
]
Folders = Annotated[
    list[str] | None,
    Option("--mount", metavar="FOLDER:PATH[:rw]", help="A folder of the server's. Repeatable."),
]


def seconds(text: str | None, flag: str) -> float | Literal[False] | None:
    if text is None:
        return None
    if (word := text.strip().lower()) in ("none", "off", "never"):
        return False
    if not (found := _TIME.fullmatch(word)):
        raise InvalidArgumentError(f"{flag} {text!r} is no time", "Give 90, 10m, 2h, 7d or none.")
    return float(found[1]) * _UNITS[found[2]]


def expiry_from(
    lifetime: str | None, on_expiry: str | None, idle_timeout: str | None
) -> dict[str, Any]:
    return {
        "lifetime": seconds(lifetime, "--lifetime"),
        "on_expiry": on_expiry and on_expiry.lower(),
        "idle_timeout": seconds(idle_timeout, "--idle-timeout"),
    }


def schedule_from(
    every: str | None, keep: int | None, keep_for: str | None, had: dict[str, Any] | None = None
) -> dict[str, Any] | Literal[False] | None:
    """What is not given stays as the sandbox `had` it."""
    given = {"interval": seconds(every, "--snapshot-every"), "keep": keep}
    given["max_age"] = seconds(keep_for, "--keep-for")
    changes = {key: None if new is False else new for key, new in given.items() if new is not None}
    if given["interval"] is False or not changes:
        return False if changes else None
    if "interval" not in (schedule := (had or {}) | changes):
        raise InvalidArgumentError("--keep and --keep-for need --snapshot-every")
    return schedule


def mounts_from(volumes: list[str] | None, folders: list[str] | None) -> dict[str, Any] | None:
    mounts: dict[str, Any] = {}
    for key, flag, texts in (("volume", "--volume", volumes), ("folder", "--mount", folders)):
        for text in texts or ():
            if not (found := re.fullmatch(r"(.+?):(/.*?)(?::(ro|rw))?", text, re.I | re.S)):
                raise InvalidArgumentError(f"{flag} {text!r} is not SOURCE:/PATH[:ro|:rw]")
            source, path, mode = found.groups()
            if path in mounts:
                raise InvalidArgumentError(f"two things are to be mounted at {path}")
            if key == "volume" and "/" in source:
                raise InvalidArgumentError(f"{source!r} is no volume", "For a folder, use --mount.")
            if key == "folder" and not source.startswith("/"):
                source = os.path.abspath(os.path.expanduser(source))
            mounts[path] = {key: source, "read_only": mode and mode.lower() == "ro"}
    return mounts or None
