"""What a piece of code gives back, as it is read from its context's output and checked."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator
from typing import Any, Literal

from pydantic import BaseModel, Field

from cloche.errors import GuestError, LimitError, ServerUnavailableError
from cloche.host.process import Process
from cloche.host.replies import Count, checked
from cloche.host.services import how_it_ended, lines_of, service_of

# What the guest's own limits come to at worst, with JSON's escapes.
_MAX_BYTES, _EVENT_COST = 96 << 20, 100
EndReason = Literal["finished", "failed", "interrupted", "timeout", "crashed"]


class CodeError(BaseModel):
    name: str
    value: str
    traceback: str


class Start(BaseModel):
    type: Literal["start"]
    id: str
    context: str
    restart_reason: str | None = Field(description="Why the context had lost its state, if it had.")
    number: Count | None = Field(None, description="1 for the context's first piece of code.")


class Output(BaseModel):
    type: Literal["output"]
    stream: Literal["stdout", "stderr"]
    text: str


class Display(BaseModel):
    type: Literal["result"]
    main: bool = Field(description="Whether it is the value of the last expression.")
    data: dict[str, Any] = Field(description="By media type. Binary ones are in base64.")


class Cut(BaseModel):
    type: Literal["cut"]
    size: Count = Field(description="Bytes of output that were left out here.")
    results: bool = Field(description="Whether results, or some of their formats, were left out.")


class End(BaseModel):
    type: Literal["end"]
    end_reason: EndReason
    error: CodeError | None
    exit_code: int | None = Field(ge=0, le=255, description="Of a shell's command.")


Event = Start | Output | Display | Cut | End
_KINDS: dict[object, type[Event]] = {"output": Output, "result": Display, "cut": Cut, "end": End}


async def events_of(
    process: Process, execution_id: str, offset: int
) -> AsyncGenerator[list[Event]]:
    """Nothing, if the context ends before it has taken the code. Precondition: it was sent."""
    subject, size, has_begun = execution_id.encode(), 0, False
    async with contextlib.aclosing(lines_of(process, subject, offset, True)) as batches:
        async for lines in batches:
            events: list[Event] = []
            for line in lines:
                if line.body is None:
                    if has_begun:
                        raise _no_longer_kept()
                    continue
                if (size := size + len(line.body) + _EVENT_COST) > _MAX_BYTES:
                    raise GuestError(f"the context sent over {_MAX_BYTES >> 20} MiB for one run")
                kind = str((found := line.event()).get("type"))
                if kind == "again" and not has_begun:
                    raise Repeated
                if kind == "start" and not has_begun:
                    own = {"id": execution_id, "context": service_of(process).name}
                    has_begun, events = True, [checked(Start, found | own)]
                elif has_begun and kind in _KINDS:
                    events.append(checked(_KINDS[kind], found))
                    if kind == "end":
                        yield events
                        return
            if events:
                yield events
    if not process.finished.is_set():
        raise ServerUnavailableError("the server is stopping")
    if has_begun:
        cause, last_words = await how_it_ended(process)
        value = f"the interpreter ended, and its variables are lost: {cause}"
        error = CodeError(name="KernelCrashed", value=value, traceback=last_words)
        yield [End(type="end", end_reason="crashed", error=error, exit_code=None)]


class Repeated(Exception):
    """The context has had this execution before."""


async def offset_of(process: Process, execution_id: str) -> int | None:
    """Where its events begin, if they are still kept."""
    subject = execution_id.encode(errors="replace")
    async with contextlib.aclosing(lines_of(process, subject, 0, False)) as batches:
        async for lines in batches:
            for line in (each for each in lines if each.body is not None):
                if line.event().get("type") != "start":
                    raise _no_longer_kept()
                return line.start
    return None


def _no_longer_kept() -> LimitError:
    return LimitError("the code has run, but its output is no longer kept")
