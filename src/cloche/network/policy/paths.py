"""A rule's path against a request's. Servers differ in how they read a path, so all ways count."""

from __future__ import annotations

import functools
import re
from fnmatch import fnmatchcase
from urllib.parse import unquote

MAX_PATH = 8192
Segments = list[str]


class _Readings:
    """Split before decoding, and after: then backslashes split too, and `;` ends a segment."""

    def __init__(self, path: str) -> None:
        early = [unquote(each) for each in path[:MAX_PATH].split("/")]
        decoded = unquote(unquote(path[:MAX_PATH]))
        late = [re.split("[;\0]", each)[0].strip() for each in re.split(r"[/\\]", decoded)]
        self.exact = [[each for each in reading if each] for reading in (early, late)]
        self.folded = [[each.casefold() for each in reading] for reading in self.exact]
        has_dots = not {".", ".."}.isdisjoint(early + late)
        self.is_devious = has_dots or "#" in path or len(path) > MAX_PATH


_of_a_request = functools.lru_cache(4)(_Readings)


@functools.lru_cache(8192)
def _of_a_rule(pattern: str) -> _Readings:
    return _Readings(pattern.removesuffix("/*"))


def is_devious(path: str) -> bool:
    """Whether a server might take it to lead out of the folder that it starts with."""
    return _of_a_request(path).is_devious


def _starts_with(segments: Segments, patterns: Segments) -> bool:
    return len(segments) >= len(patterns) and all(
        fnmatchcase(segment, re.sub(r"[\[?]", r"[\g<0>]", pattern))
        if "*" in pattern
        else segment == pattern
        for segment, pattern in zip(segments, patterns, strict=False)
    )


def surely_within(path: str, pattern: str) -> bool:
    readings = _of_a_request(path).exact, _of_a_rule(pattern).exact
    return not is_devious(path) and all(map(_starts_with, *readings))


def possibly_within(path: str, pattern: str) -> bool:
    readings = _of_a_request(path).folded, _of_a_rule(pattern).folded
    return is_devious(path) or any(map(_starts_with, *readings))
