"""What a request gives back: fields, perhaps with a picture, or a refusal."""

from __future__ import annotations

import itertools
from typing import Any

Fields = dict[str, Any]
FOLDER, MAX_TEXT = "/dev/shm/.cloche-desktop", 4 << 20


class Refused(Exception):
    """`code` is that of one of Cloche's errors."""

    def __init__(self, code: str, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.fields = {"error": code, "message": message, "hint": hint}


def invalid(message: str, hint: str | None = None) -> Refused:
    return Refused("invalid_argument", message, hint)


def fitting(items: list[Fields]) -> list[Fields]:
    """The first ones, as far as one answer has room for their texts."""
    sizes = (sum(len(it) for it in item.values() if isinstance(it, str)) for item in items)
    return items[: sum(total <= MAX_TEXT for total in itertools.accumulate(sizes))]
