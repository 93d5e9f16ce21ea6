"""A coding agent's events and state, as they are read from its commands' output and checked."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator
from typing import Any, Literal

from pydantic import BaseModel, Field

from cloche.errors import ServerUnavailableError
from cloche.host.process import Process
from cloche.host.replies import checked
from cloche.host.services import Line, end_detail, lines_of, service_of

_MAX_TURNS, _FIRST_LOOK, _LAST_LOOK = 100, 16 << 10, 64 << 20


class Event(BaseModel):
    type: str
    offset: int = Field(description="Give this as `offset` for the events after this one.")
    turn_id: str | None


class Text(Event):
    text: str


class Ready(Event):
    program: str
    resumed: bool


class ToolCall(Event):
    id: str
    title: str
    kind: str
    status: str
    paths: list[str]
    input: Any
    output: str


class Plan(Event):
    entries: list[dict[Literal["content", "status"], str]]


class Update(Event):
    kind: str
    data: Any


class Question(BaseModel):
    id: str
    title: str
    options: list[dict[Literal["id", "name", "kind"], str]]


class PermissionRequest(Question, Event):
    tool_call_id: str
    input: Any


class PermissionAnswer(Event):
    id: str
    option: str | None
    allowed: bool


class TurnEnd(Event):
    stop_reason: str
    error: str | None


class State(BaseModel):
    """With the reply to a request, if that is why it was written."""

    session_id: str | None = Field(None, max_length=1000)
    program: str | None = Field(None, max_length=1000)
    turns: list[str] = Field([], max_length=_MAX_TURNS)
    requests: list[Question] = Field([], max_length=100)
    reply_to: str | None = None
    turn_id: str | None = None
    refusal: str | None = Field(None, max_length=8192)
    is_repeat: bool = False


_KINDS: dict[str, type[Event]] = dict.fromkeys(("prompt", "steer", "message", "thought"), Text)
_KINDS |= {"cut": Text, "ready": Ready, "tool_call": ToolCall, "plan": Plan, "update": Update}
_KINDS |= {"permission_request": PermissionRequest, "permission_answer": PermissionAnswer}
_KINDS |= {"turn_end": TurnEnd}


def base_of(process: Process) -> int:
    """An agent's offsets go on rising when it is restarted."""
    return int(service_of(process).settings["base"])


def base_after(process: Process) -> int:
    """It leaves room for the events that tell of its end."""
    return base_of(process) + process.log.end + _MAX_TURNS + 1


async def state_of(process: Process) -> State:
    back, last = _FIRST_LOOK, None
    while not last and back <= _LAST_LOOK:
        start = max(process.log.end - back, 0)
        async with contextlib.aclosing(lines_of(process, b"=", start, False)) as batches:
            async for lines in batches:
                # What seems to begin at `start` may be the middle of another line.
                whole = (
                    it for it in reversed(lines) if it.body and (it.start > start or not start)
                )
                last = next(whole, last)
        back = back * 8 if start else _LAST_LOOK + 1
    return checked(State, last.event()) if last else State()


def _event_in(line: Line, base: int) -> Event | None:
    if line.body is None:
        text = "earlier events are no longer kept"
        return Text(type="cut", offset=base + line.end, turn_id=None, text=text)
    if kind := _KINDS.get(str((found := line.event()).get("type"))):
        return checked(kind, found | {"offset": base + line.end})
    return None


async def events_of(process: Process, offset: int, follow: bool) -> AsyncGenerator[list[Event]]:
    base, had_ended = base_of(process), process.finished.is_set()
    async with contextlib.aclosing(
        lines_of(process, b"e", max(offset - base, 0), follow)
    ) as batches:
        async for lines in batches:
            yield [event for line in lines if (event := _event_in(line, base))]
    if follow and not process.finished.is_set():
        raise ServerUnavailableError("the server is stopping")
    if (follow or had_ended) and (why := await end_detail(process)):
        end, turns = base + process.log.end + 1, (await state_of(process)).turns
        last: list[Event] = [
            TurnEnd(type="turn_end", offset=end + n, turn_id=it, stop_reason="crashed", error=why)
            for n, it in enumerate(turns)
        ]
        last.append(Text(type="ended", offset=end + len(turns), turn_id=None, text=why))
        yield [each for each in last if each.offset > offset]
