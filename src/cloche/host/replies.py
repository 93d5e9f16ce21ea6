"""What an agent may say. The guest is hostile, so every message is checked against these."""

from __future__ import annotations

import json
import math
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from cloche.errors import ClocheError, DiskFullError, GuestError, LimitError, error_from_code

M = TypeVar("M", bound=BaseModel)

ANEW = "Stop the sandbox, which keeps its files. It starts again with this release's agent."
_REFUSALS = {
    *("file_error", "invalid_argument", "path_not_found", "process_not_found"),
    *("program_not_found", "program_not_runnable", "unsupported", "wrong_state"),
}


def _bounded(text: str) -> str:
    # Pydantic's own length check refuses the surrogates that stand for bytes outside UTF-8.
    if len(text) > 8192:
        raise ValueError("too long")
    return text


GuestText = Annotated[str, AfterValidator(_bounded)]
Count = Annotated[int, Field(ge=0, lt=1 << 63)]


class Attached(BaseModel):
    pid: Count
    offset: Count


class Exit(BaseModel):
    exit_code: int = Field(ge=0, le=255)
    signal: int | None = Field(ge=1, le=127)
    end_reason: Literal["exited", "signaled", "killed", "timeout", "out_of_memory", "process_limit"]


class Listening(BaseModel):
    port: int = Field(ge=0, le=65535)


class FileEntry(BaseModel):
    name: GuestText
    path: GuestText
    kind: Literal["file", "directory", "symlink", "other"]
    size: Count
    mode: int = Field(ge=0, le=0o7777)
    modified: float = Field(allow_inf_nan=False, description="Seconds since 1970.")
    target: GuestText | None = Field(description="Where a symbolic link points.")


class Listing(BaseModel):
    entries: list[FileEntry]
    more: bool


class FileEvent(BaseModel):
    kind: Literal["ready", "created", "modified", "removed"]
    path: GuestText
    cause: Literal["attributes", "move"] | None = None


def checked(kind: type[M], message: dict[str, Any]) -> M:
    try:
        return kind.model_validate(message)
    except ValidationError:
        raise GuestError(f"the sandbox sent a malformed {kind.__name__}") from None


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def refusal(outcome: dict[str, Any]) -> ClocheError:
    code, message = str(outcome["error"]), printable(str(outcome.get("message"))[:2000])
    if code == "disk_full":
        return DiskFullError(message, "Remove files in the sandbox, or give it more disk_mib.")
    if code == "limit_reached":
        return LimitError(message)
    if code == "unsupported" and "too old" in message:
        return error_from_code(code, message, ANEW)
    if code == "wrong_state":
        return error_from_code(
            code, message, "Start it with stdin=True for input, pty=True for a terminal."
        )
    return error_from_code(code, message) if code in _REFUSALS else GuestError(message)


def passable_json(text: bytes) -> Any:
    """For values that go on to clients as they are. A number that JSON lacks becomes None."""
    return json.loads(text.decode(), parse_constant=_finite, parse_float=_finite)


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None
