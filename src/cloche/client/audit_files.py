"""Checks an exported audit log."""

from __future__ import annotations

import codecs
import io
import json
from pathlib import Path

from cloche.audit_chain import Verification, Walk
from cloche.client.local_files import local_errors
from cloche.errors import InvalidArgumentError

_MAX_LINE = 1 << 20


def verify(path: Path, expect: str | None) -> Verification:
    walk = Walk(expect)
    with local_errors(), path.open("rb") as raw:
        is_wide = raw.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        with io.TextIOWrapper(raw, "utf-16" if is_wide else "utf-8-sig", "replace") as file:
            for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
                try:
                    if line.strip():
                        walk.take(json.loads(line))
                except (ValueError, LookupError, TypeError, RecursionError):
                    walk.result.fail(f"line {number} is not an entry")
                    break
    if not walk.result.entries:
        hint = "Export it again, to a file whose name does not end in .csv."
        raise InvalidArgumentError(f"{path} does not begin with an audit entry in JSON", hint)
    return walk.end()
