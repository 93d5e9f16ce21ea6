"""What E2B has for a sandbox and Cloche has no column for, and E2B's idea of its state."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Sequence
from typing import Any, TypeVar

import anyio
from pydantic import BaseModel, TypeAdapter, ValidationError

from cloche.control.access import Caller
from cloche.control.options import SandboxChanges, Tags
from cloche.control.plane import ControlPlane
from cloche.control.store import Row
from cloche.errors import SandboxNotFoundError
from cloche.host.sandbox import Sandbox
from cloche.system.tasks import to_its_end

T = TypeVar("T")
KIND, DEFAULT_TIMEOUT = "e2b.sandbox.1", 300
_MEANT = ("requested", "lifetime")
_TAGS, _MOST_TAGS = TypeAdapter[dict[str, str]](Tags), 64


class Extras(BaseModel):
    """A sandbox that came by another door has the defaults, and no `template`."""

    template: str | None = None
    alias: str | None = None
    metadata: dict[str, str] = {}
    """What does not fit in tags."""
    timeout: int = DEFAULT_TIMEOUT
    auto_resume: bool = False
    allow_internet_access: bool | None = None
    is_public: bool = False
    network: dict[str, Any] | None = None
    """As it was given, but for the headers, which are sealed in the sandbox's row."""


def split_metadata(metadata: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """What can be tags, and the rest."""
    tags: dict[str, str] = {}
    for key, value in metadata.items():
        try:
            tags |= _TAGS.validate_python({key: value}) if len(tags) < _MOST_TAGS else {}
        except ValidationError:
            continue
    return tags, {key: value for key, value in metadata.items() if key not in tags}


async def of_all(plane: ControlPlane, caller: Caller, rows: Sequence[Row]) -> list[Extras]:
    found = await plane.annexes.get_all(caller, KIND, [row.id for row in rows])
    return [Extras.model_validate(found.get(row.id, {})) for row in rows]


async def of(plane: ControlPlane, caller: Caller, row: Row) -> Extras:
    return (await of_all(plane, caller, [row]))[0]


async def keep_first(plane: ControlPlane, caller: Caller, row: Row, extras: Extras) -> None:
    """Like its row, it is not flushed. A retried create leaves what has changed since."""
    first = extras.model_dump()
    await plane.annexes.change(
        caller, KIND, row.id, lambda old: old or first, durable=False, sandbox_id=row.id
    )


async def change(plane: ControlPlane, caller: Caller, row: Row, **values: object) -> None:
    await plane.annexes.change(
        caller, KIND, row.id, lambda old: (old or {}) | values, sandbox_id=row.id
    )


def is_paused(row: Row) -> bool:
    """One that Cloche put to sleep for reasons of its own runs, as far as E2B's clients know."""
    return row.state in ("paused", "stopped") and row.state_reason in _MEANT


async def until_paused(box: Sandbox, stream: AsyncGenerator[T]) -> AsyncGenerator[T]:
    """E2B's streams end at a pause. They outlast a sleep for Cloche's own reasons."""
    waiting = anyio.CancelScope()

    def review() -> None:
        if box.record.resting and box.record.reason in _MEANT:
            waiting.cancel()

    box.on_commit.add(review)
    try:
        while not waiting.cancel_called:
            with (waiting := anyio.CancelScope()):
                try:
                    item = await anext(stream)
                except StopAsyncIteration:
                    return
            if not waiting.cancelled_caught:
                yield item
        raise SandboxNotFoundError("it is paused, and connect() resumes it")
    finally:
        box.on_commit.remove(review)
        await stream.aclose()


async def set_timeout(plane: ControlPlane, caller: Caller, row: Row, seconds: float | None) -> Row:
    lifetime = None if seconds is None else max(float(seconds), 0.001)
    return await plane.update(caller, row.id, SandboxChanges(lifetime=lifetime))


async def admit_traffic(plane: ControlPlane, row: Row) -> None:
    """Only with auto-resume does a request wake a paused one, which then has a time-out again."""
    if row.state == "failed":
        raise SandboxNotFoundError(f"it has ended: {row.end_reason}")
    if is_paused(row):
        extras = await of(plane, team := Caller(row.team_id), row)
        if not (extras.auto_resume and row.state == "paused"):
            raise SandboxNotFoundError("it is paused, and connect() resumes it")

        async def wake() -> None:
            await plane.states.awake(row.id)
            await set_timeout(plane, team, row, max(extras.timeout, DEFAULT_TIMEOUT))

        await to_its_end(wake())
