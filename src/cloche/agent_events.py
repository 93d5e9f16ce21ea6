"""The plain values that a coding agent gives."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from cloche.results import from_json


@dataclass(frozen=True, kw_only=True)
class AgentEvent:
    """Give `offset` to events() for those after it. A newer server's kinds are of this class."""

    type: str
    offset: int
    turn_id: str | None


@dataclass(frozen=True, kw_only=True)
class AgentReady(AgentEvent):
    """`resumed` says that it remembers its turns from before a restart."""

    program: str
    resumed: bool


@dataclass(frozen=True, kw_only=True)
class AgentText(AgentEvent):
    """Your "prompt" or "steer", a piece of its "message" or "thought", or why "cut" or "ended"."""

    text: str


@dataclass(frozen=True, kw_only=True)
class ToolCall(AgentEvent):
    """It comes whole at each change. `status` is pending, in_progress, completed or failed."""

    id: str
    title: str
    kind: str
    status: str
    paths: list[str]
    input: Any
    output: str


@dataclass(frozen=True, kw_only=True)
class AgentPlan(AgentEvent):
    """Each entry has `content` and `status`."""

    entries: list[dict[str, str]]


@dataclass(frozen=True, kw_only=True)
class AgentUpdate(AgentEvent):
    """Any other of the protocol's updates, such as "usage_update", as the agent sent it."""

    kind: str
    data: Any


@dataclass(frozen=True, kw_only=True)
class PermissionRequest(AgentEvent):
    """Each option has `id`, `name` and `kind`."""

    id: str
    title: str
    options: list[dict[str, str]]
    tool_call_id: str
    input: Any


@dataclass(frozen=True, kw_only=True)
class PermissionAnswer(AgentEvent):
    id: str
    option: str | None
    allowed: bool


@dataclass(frozen=True, kw_only=True)
class TurnEnd(AgentEvent):
    """`stop_reason` is "end_turn", "cancelled", "error", "crashed", or another of the agent's."""

    stop_reason: str
    error: str | None


_TEXTS = ("prompt", "steer", "message", "thought", "cut", "ended")
_KINDS: dict[str, type[AgentEvent]] = dict.fromkeys(_TEXTS, AgentText)
_KINDS |= {"ready": AgentReady, "tool_call": ToolCall, "plan": AgentPlan, "update": AgentUpdate}
_KINDS |= {"permission_request": PermissionRequest, "permission_answer": PermissionAnswer}
_KINDS |= {"turn_end": TurnEnd}


def event_from(values: Mapping[str, Any]) -> AgentEvent:
    return from_json(_KINDS.get(values["type"], AgentEvent), values)


@dataclass(frozen=True, kw_only=True)
class TurnResult:
    """`text` is all that the agent said. `stop_reason` is None while the turn goes on."""

    id: str
    prompt: str
    text: str
    stop_reason: str | None
    error: str | None
    events: list[AgentEvent] = field(repr=False)


def turns_in(events: Iterable[AgentEvent]) -> list[TurnResult]:
    by_turn: dict[str, list[AgentEvent]] = {}
    for event in events:
        if event.turn_id:
            by_turn.setdefault(event.turn_id, []).append(event)
    return [_summed_up(*each) for each in by_turn.items()]


def _summed_up(turn_id: str, events: list[AgentEvent]) -> TurnResult:
    prompt, paragraphs, end = "", [list[str]()], None
    for event in events:
        if isinstance(event, AgentText) and event.type == "message":
            paragraphs[-1].append(event.text)
        elif isinstance(event, AgentText) and event.type == "prompt":
            prompt = event.text
        elif isinstance(event, TurnEnd):
            end = event
        elif event.type in ("tool_call", "steer"):
            paragraphs.append([])
    text = "\n\n".join("".join(pieces) for pieces in paragraphs if pieces)
    reason, error = (end.stop_reason, end.error) if end else (None, None)
    return TurnResult(
        id=turn_id, prompt=prompt, text=text, stop_reason=reason, error=error, events=events
    )


@dataclass(frozen=True, kw_only=True)
class AgentDefinition:
    """As Agent.register() describes it."""

    name: str
    built_in: bool
    command: list[str]
    terminal: list[str] | None
    image: str | None
    keys: dict[str, dict[str, Any]]
    env: dict[str, str]
    options: dict[str, str]
    auth_method: str | None
