"""Tables, JSON and questions, for whoever runs a command."""

from __future__ import annotations

import datetime
import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any

_TIMES = ("created", "started", "updated", "time", "expires_at", "recovered_from", "last_used")


def plain(value: object) -> str:
    """On one line, with nothing that a terminal would act on."""
    if isinstance(value, Mapping):
        value = ",".join(f"{key}={each}" for key, each in value.items())
    elif isinstance(value, list):
        value = shlex.join(value)
    text = "-" if value is None or value == "" else str(value)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def cell(key: str, value: Any) -> str:
    if key == "start" and isinstance(value, int):
        return datetime.datetime.fromtimestamp(value, datetime.timezone.utc).strftime(
            "%Y-%m-%dT%HZ"
        )
    if key in _TIMES and value is not None:
        return datetime.datetime.fromtimestamp(value).strftime("%Y-%m-%d %H:%M:%S")
    return plain(value)


def size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(items: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> None:
    rows = [
        [key.upper() for key in keys],
        *([cell(key, item[key]) for key in keys] for item in items),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_fields(item: Mapping[str, Any]) -> None:
    for key, value in item.items():
        print(f"{key:<14} {cell(key, value)}")


def write(stream: str, data: bytes | str) -> None:
    """As it is, to "stdout" or "stderr"."""
    target = sys.stdout if stream == "stdout" else sys.stderr
    target.flush()
    target.buffer.write(data.encode(errors="replace") if isinstance(data, str) else data)
    target.buffer.flush()


def write_safely(stream: str, text: str) -> None:
    """A terminal gets nothing but line ends and tabs that it would act on."""
    if (sys.stdout if stream == "stdout" else sys.stderr).isatty():
        text = "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
    write(stream, text)


def note(text: str) -> None:
    print(f"cloche: {text}", file=sys.stderr, flush=True)


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def ask(question: str) -> str:
    try:
        return input(f"{question} ").strip().lower()
    except (EOFError, KeyboardInterrupt):
        return ""
