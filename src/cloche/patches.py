"""Unified diffs of texts that a hostile guest wrote."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterator

MAX_BYTES = 1 << 20
_CONTEXT, _MOST_STEPS = 3, 5_000_000


class _Matcher(difflib.SequenceMatcher[str]):
    """Its work can grow with the cube of the lines. Past a limit, the rest counts as replaced."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self._steps, self._old = 0, old

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        if self._steps <= _MOST_STEPS:
            places: dict[str, list[int]] = self.b2j  # type: ignore[attr-defined]
            self._steps += sum(1 + len(places.get(line, ())) for line in self._old[alo:ahi])
        if self._steps > _MOST_STEPS:
            return difflib.Match(alo, blo, 0)
        return super().find_longest_match(alo, ahi, blo, bhi)


def _lines(data: bytes) -> list[str]:
    """Only a line feed ends a line, as for `patch`."""
    *whole, last = data.decode().split("\n")
    return [f"{line}\n" for line in whole] + [last] * bool(last)


def _name(side: str, path: str, exists: bool) -> str:
    name = side + path
    is_plain = name.isprintable() and not set('" \\') & set(name)
    return (name if is_plain else json.dumps(name, ensure_ascii=False)) if exists else "/dev/null"


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def unified(path: str, old: bytes | None, new: bytes | None) -> str | None:
    """None for what is not text. A side is None where there is no such file."""
    try:
        before, after = _lines(old or b""), _lines(new or b"")
    except UnicodeDecodeError:
        return None
    if b"\0" in (old or b"") or b"\0" in (new or b""):
        return None
    if not (hunks := "".join(_hunks(before, after))):
        return ""
    return (
        f"--- {_name('a', path, old is not None)}\n+++ {_name('b', path, new is not None)}\n{hunks}"
    )


def _hunks(before: list[str], after: list[str]) -> Iterator[str]:
    for group in _Matcher(before, after).get_grouped_opcodes(_CONTEXT):
        yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@\n"
        for kind, start, end, new_start, new_end in group:
            marked = [(" " if kind == "equal" else "-") + line for line in before[start:end]]
            marked += ["+" + line for line in after[new_start:new_end] if kind != "equal"]
            for line in marked:
                yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
