"""What a request gives back: fields, perhaps with a picture, or a refusal."""

from __future__ import annotations

from typing import Any

Fields = dict[str, Any]
FOLDER = "/dev/shm/.cloche-desktop"


class Refused(Exception):
    """`code` is that of one of Cloche's errors."""

    def __init__(self, code: str, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.fields = {"error": code, "message": message, "hint": hint}


def invalid(message: str, hint: str | None = None) -> Refused:
    return Refused("invalid_argument", message, hint)
