"""CSV in which no text can pass for a formula."""

from __future__ import annotations

import csv
import datetime
import io
from collections.abc import Iterable, Mapping, Sequence

MEDIA_TYPE = "text/csv; charset=utf-8"
_TIMES = ("time", "start")


def _cell(name: str, value: object) -> object:
    if name in _TIMES and isinstance(value, (int, float)):
        return datetime.datetime.fromtimestamp(value, datetime.timezone.utc).isoformat()
    if isinstance(value, str) and (value.lstrip()[:1] in [*"=+-@"] or not value[:1].isprintable()):
        return f"'{value}"
    return value


def lines(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """Text is always quoted, since some spreadsheets would split it at a semicolon."""
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_cell(name, row[name]) for name in columns] for row in rows)
    return text.getvalue().replace("\0", "").encode(errors="backslashreplace")


def heading(columns: Sequence[str]) -> bytes:
    return ",".join(columns).encode() + b"\r\n"
