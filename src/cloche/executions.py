"""The plain values that run_code() gives."""

from __future__ import annotations

import base64
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Output:
    """A piece of what the code wrote."""

    stream: Literal["stdout", "stderr"]
    data: bytes

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


@dataclass(frozen=True, kw_only=True)
class Display:
    """A value or a picture, in each format that it has. `main` is for the last expression's.

    `data` has the formats by media type, with binary ones in base64. One that it lacks is None.
    """

    main: bool
    data: dict[str, Any]

    def __repr__(self) -> str:
        return f"Display({(self.text or '')[:80]!r}, formats={list(self.data)})"

    def _as_text(self, media_type: str) -> str | None:
        return found if isinstance(found := self.data.get(media_type), str) else None

    def _as_bytes(self, media_type: str) -> bytes | None:
        try:
            return base64.b64decode(self._as_text(media_type) or "") or None
        except ValueError:
            return None

    @property
    def text(self) -> str | None:
        return self._as_text("text/plain")

    @property
    def html(self) -> str | None:
        return self._as_text("text/html")

    @property
    def markdown(self) -> str | None:
        return self._as_text("text/markdown")

    @property
    def svg(self) -> str | None:
        return self._as_text("image/svg+xml")

    @property
    def png(self) -> bytes | None:
        return self._as_bytes("image/png")

    @property
    def jpeg(self) -> bytes | None:
        return self._as_bytes("image/jpeg")

    @property
    def json(self) -> Any:
        return self.data.get("application/json")


@dataclass(frozen=True, kw_only=True)
class CodeError:
    """What the code raised, or why it was stopped. It is a value, and not an exception."""

    name: str
    value: str
    traceback: str


@dataclass(frozen=True, kw_only=True)
class Execution:
    """All that a piece of code gave back.

    If `truncated`, the middle of the output, or some results, were over the limit. `exit_code`
    is a shell's. `restart_reason` says why the context had lost its state before this code ran.
    """

    id: str
    context: str
    end_reason: Literal["finished", "failed", "interrupted", "timeout", "crashed"]
    error: CodeError | None
    exit_code: int | None
    results: list[Display]
    stdout_bytes: bytes = field(repr=False)
    stderr_bytes: bytes = field(repr=False)
    truncated: bool
    restart_reason: str | None

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    @property
    def text(self) -> str | None:
        """The value of the last expression."""
        return next((each.text for each in reversed(self.results) if each.main), None)
