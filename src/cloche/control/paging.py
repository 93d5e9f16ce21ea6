"""Lists that come a page at a time. A cursor names the last item that its caller has."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from cloche.errors import InvalidArgumentError

T = TypeVar("T")
_MOST_DIGITS = 18


def cut(found: Sequence[T], limit: int, id_of: Callable[[T], object]) -> tuple[list[T], str | None]:
    """A page, and the next one's cursor. Precondition: one more than `limit` was asked for."""
    return list(found[:limit]), str(id_of(found[limit - 1])) if len(found) > limit else None


def page_of(
    items: Iterable[T], id_of: Callable[[T], str], cursor: str | None, limit: int
) -> tuple[list[T], str | None]:
    """Of a list that is in memory, in the order of its ids."""
    return cut([each for each in items if id_of(each) > (cursor or "")], limit, id_of)


def number_in(cursor: str) -> int:
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) <= _MOST_DIGITS):
        raise InvalidArgumentError("the cursor is not from this list")
    return int(cursor)
