"""Docker's patterns for paths, as in .dockerignore and in COPY."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from cloche.errors import InvalidArgumentError

MAX_PATTERNS, _MAX_LINE = 10_000, 4096
_ANY_DEPTH = "**"


def has_wildcards(text: str) -> bool:
    return any(mark in text for mark in "*?[")


@lru_cache(maxsize=4096)
def matcher(pattern: str) -> Callable[[str], object]:
    """For one part of a path. Go's patterns have escapes, and negate a class with ^."""

    def for_fnmatch(found: re.Match[str]) -> str:
        if found[1]:
            return f"[{found[1]}]" if has_wildcards(found[1]) else found[1]
        return "[!"

    return re.compile(fnmatch.translate(re.sub(r"\\(.)|\[\^", for_fnmatch, pattern))).match


def parts_of(path: str) -> list[str]:
    return [part for part in posixpath.normpath(f"/{path}").split("/") if part]


class Patterns:
    """The last that matches a path, or a folder above it, decides. ! makes an exception."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._rules: list[tuple[bool, list[str]]] = []
        for line in lines:
            if (text := line.strip()) and not line.startswith("#"):
                # **.log is any name that ends so, at any depth.
                spelt = re.sub(r"(^|/)\*\*(?=[^/])", r"\1**/*", text.removeprefix("!").strip())
                if parts := parts_of(spelt):
                    self._rules.append((not text.startswith("!"), parts))
            if len(self._rules) > MAX_PATTERNS or len(line) > _MAX_LINE:
                most = f"{MAX_PATTERNS} patterns of {_MAX_LINE} characters"
                raise InvalidArgumentError(f".dockerignore can have {most}")
        self._at_folder = lru_cache(maxsize=1024)(self._at)

    def _at(self, path: str) -> tuple[int, set[tuple[int, int]]]:
        """The last rule that has matched, and how far each that may yet match has come."""
        if not path:
            return -1, self._past_any_depth((number, 0) for number in range(len(self._rules)))
        above, _, name = path.rpartition("/")
        last, places = self._at_folder(above)
        onward = []
        for number, place in places:
            rule = self._rules[number][1]
            onward += [(number, place)] * (rule[place] == _ANY_DEPTH)
            if matcher(rule[place])(name):
                if place + 1 == len(rule):
                    last = max(last, number)
                else:
                    onward.append((number, place + 1))
        return last, self._past_any_depth(onward)

    def _past_any_depth(self, places: Iterable[tuple[int, int]]) -> set[tuple[int, int]]:
        found = set()
        for number, place in places:
            found.add((number, place))
            while (rule := self._rules[number][1])[place] == _ANY_DEPTH and place + 1 < len(rule):
                found.add((number, place := place + 1))
        return found

    def excludes(self, path: str) -> bool:
        return bool(self._rules) and (last := self._at(path)[0]) >= 0 and self._rules[last][0]

    def may_spare_within(self, folder: str) -> bool:
        last, places = self._at_folder(folder)
        return any(number > last and not self._rules[number][0] for number, _ in places)
