"""A coding agent's events, for a person or as JSON lines."""

from __future__ import annotations

import dataclasses
import json

from cloche import (
    Agent,
    AgentEvent,
    AgentPlan,
    AgentText,
    PermissionAnswer,
    PermissionRequest,
    ToolCall,
    Turn,
    TurnEnd,
)
from cloche.cli.display import ask, can_ask, note, plain, write, write_safely


class Narrator:
    """What the agent says goes to `stream`, and what it does to standard error."""

    def __init__(self, as_json: bool, stream: str = "stdout", label: str = "") -> None:
        self._as_json, self._stream, self._label = as_json, stream, label
        self._is_in_a_line = False
        self._told: set[tuple[str, str]] = set()

    def tell(self, event: AgentEvent) -> None:
        if self._as_json:
            write(self._stream, json.dumps(dataclasses.asdict(event)) + "\n")
        elif isinstance(event, AgentText) and event.type == "message":
            if not self._label:
                write_safely(self._stream, event.text)
                self._is_in_a_line = not event.text.endswith("\n")
        elif (lines := self._lines(event)) or isinstance(event, TurnEnd):
            write(self._stream, "\n" * self._is_in_a_line)
            self._is_in_a_line = False
            write("stderr", "".join(f"{self._label}{plain(each)}\n" for each in lines))

    def _lines(self, event: AgentEvent) -> list[str]:
        if isinstance(event, ToolCall):
            if (
                event.status in ("completed", "failed")
                and (event.id, event.status) not in self._told
            ):
                self._told.add((event.id, event.status))
                return [f"[{event.kind}] {event.title[:200]}: {event.status}"]
        elif isinstance(event, AgentPlan):
            return [f"[plan] {each['content']}: {each['status']}" for each in event.entries]
        elif isinstance(event, PermissionRequest):
            return [f"[asks, as {event.id}] {event.title}"]
        elif isinstance(event, PermissionAnswer):
            return [f"[{'allowed' if event.allowed else 'denied'}] {event.id}"]
        elif isinstance(event, TurnEnd) and event.stop_reason != "end_turn":
            return f"[{event.stop_reason}] {event.error or ''}".strip().splitlines()
        elif isinstance(event, AgentText) and event.type != "thought":
            return f"[{event.type}] {event.text}".splitlines()
        return []


def follow(agent: Agent, turn: Turn, narrator: Narrator, asks: bool = True) -> TurnEnd | None:
    """Ctrl-C cancels the turn, and a second leaves it. `asks` puts requests to the user."""
    offset, is_cancelled, end = None, False, None
    while True:
        try:
            for event in turn.events(offset):
                offset, end = event.offset, event if isinstance(event, TurnEnd) else end
                narrator.tell(event)
                if asks and isinstance(event, PermissionRequest):
                    _put_to_the_user(agent, event)
            return end
        except KeyboardInterrupt:
            if is_cancelled:
                raise
            is_cancelled = True
            agent.cancel()


def _put_to_the_user(agent: Agent, request: PermissionRequest) -> None:
    agent.refresh()
    if not any(each["id"] == request.id for each in agent.requests):
        return
    if not can_ask():
        words = plain([agent.sandbox_id, agent.name, request.id])
        note(f"it waits for `cloche agent answer {words} allow`, or deny")
    else:
        write("stderr", f"{plain(json.dumps(request.input))[:2000]}\n")
        agent.answer(request, ask("Allow it? [y/N]") in ("y", "yes"))
