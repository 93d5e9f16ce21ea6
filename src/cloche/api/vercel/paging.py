"""Vercel's lists. A cursor is the last item's place in the order, so it outlasts that item."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Annotated, Literal

from fastapi import Query, Response

from cloche.api.responses import answer
from cloche.api.vercel.views import View
from cloche.errors import InvalidArgumentError

USUAL_LIMIT = 20
Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[str | None, Query(max_length=2048)]
SortOrder = Annotated[Literal["asc", "desc"], Query(alias="sortOrder")]
NamePrefix = Annotated[str, Query(alias="namePrefix", max_length=128)]
ProjectId = Annotated[str | None, Query(alias="projectId", max_length=128)]


def page(
    kind: str, items: Iterable[View], by: str, order: str, cursor: str | None, limit: int
) -> Response:
    def place(item: View) -> list[str]:
        value = item.get(by, "")
        return [f"{value:020}" if isinstance(value, int) else value, item.get("id") or item["name"]]

    rest = sorted(items, key=place, reverse=order == "desc")
    if cursor:
        last = _place_in(cursor)
        rest = [it for it in rest if (place(it) < last if order == "desc" else place(it) > last)]
    following = json.dumps(place(rest[limit - 1])).encode().hex() if len(rest) > limit else None
    pagination = {"count": len(rest[:limit]), "next": following}
    return answer({kind: rest[:limit], "pagination": pagination})


def _place_in(cursor: str) -> list[str]:
    try:
        place = json.loads(bytes.fromhex(cursor))
    except (ValueError, RecursionError):
        place = None
    if not isinstance(place, list) or [*map(type, place)] != [str, str]:
        raise InvalidArgumentError("the cursor is not from this list")
    return place
