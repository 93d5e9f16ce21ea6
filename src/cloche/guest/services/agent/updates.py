"""Turns the protocol's updates into events, within limits."""

from __future__ import annotations

import json

from cloche.guest.services.agent.rpc import as_object, objects_in
from cloche.guest.services.lines import Events, Message

MAX_TURN, MAX_TEXT, MAX_DETAIL = 32 << 20, 1 << 20, 64 << 10
_EVENT_COST, _MOST_ITEMS = 200, 200
_TEXTS = {"agent_message_chunk": "message", "agent_thought_chunk": "thought"}
_NOT_NEWS = ("user_message_chunk", "available_commands_update")
EVENT = "e"


def cut(value: object, most: int = 1000) -> str:
    return text if len(text := str(value)) <= most else f"{text[:most]}[cut]"


def _bounded(value: object) -> object:
    return value if len(text := json.dumps(value)) <= MAX_DETAIL else cut(text, MAX_DETAIL)


def _text_of(block: Message) -> str:
    if block.get("type") == "content":
        block = as_object(block.get("content"))
    if block.get("type") == "diff":
        return f"[a change to {block.get('path')}]"
    return str(block.get("text", f"[{block.get('type')}]"))


class Updates:
    """A tool call is told whole each time, so that a reader can begin anywhere."""

    def __init__(self, events: Events) -> None:
        self._events = events
        self.begin(None)

    def begin(self, turn: str | None) -> None:
        self.turn, self._room = turn, MAX_TURN
        self._calls: dict[str, Message] = {}

    def tell(self, kind: str, /, **fields: object) -> None:
        self._events.tell(EVENT, kind, **{"turn_id": self.turn, **fields})

    def _fits(self, event: object) -> bool:
        had_room = self._room >= 0
        self._room -= len(json.dumps(event)) + _EVENT_COST if had_room else 0
        if had_room and self._room < 0:
            self.tell("cut", text=f"the turn has given {MAX_TURN >> 20} MiB: the rest is left out")
        return self._room >= 0

    def take(self, update: Message) -> None:
        kind = cut(update.get("sessionUpdate"))
        if kind in _TEXTS:
            if (
                self._fits(text := cut(_text_of(as_object(update.get("content"))), MAX_TEXT))
                and text
            ):
                self._events.add_text(EVENT, _TEXTS[kind], text, turn_id=self.turn)
        elif kind in ("tool_call", "tool_call_update"):
            before = self._calls.get(cut(update.get("toolCallId")))
            if (call := self.call(update)) != before and self._fits(call):
                self.tell("tool_call", **call)
        elif kind == "plan":
            steps = objects_in(update.get("entries"))[:_MOST_ITEMS]
            steps = [{key: cut(it.get(key)) for key in ("content", "status")} for it in steps]
            if self._fits(steps):
                self.tell("plan", entries=steps)
        elif kind not in _NOT_NEWS and self._fits(data := _bounded(update)):
            self.tell("update", kind=kind, data=data)

    def call(self, update: Message) -> Message:
        """All that is known of a tool call, with this update."""
        key = cut(update.get("toolCallId"))
        new = {"title": "", "kind": "other", "status": "pending", "paths": [], "output": ""}
        call: Message = dict(self._calls.get(key) or {"id": key, "input": None, **new})
        call |= {
            name: cut(update[name]) for name in ("title", "kind", "status") if update.get(name)
        }
        if places := objects_in(update.get("locations"))[:_MOST_ITEMS]:
            call["paths"] = [cut(each.get("path")) for each in places]
        if update.get("rawInput") is not None:
            call["input"] = _bounded(update["rawInput"])
        extras = as_object(update.get("_meta"))
        if shown := as_object(extras.get("terminal_output") or extras.get("terminal_output_delta")):
            call["output"] = cut(call["output"] + str(shown.get("data", "")), MAX_DETAIL)
        elif blocks := [
            it for it in objects_in(update.get("content")) if it.get("type") != "terminal"
        ]:
            call["output"] = cut("\n".join(map(_text_of, blocks)), MAX_DETAIL)
        elif raw := update.get("rawOutput"):
            call["output"] = cut(raw if isinstance(raw, str) else json.dumps(raw), MAX_DETAIL)
        if self._room >= 0:
            self._calls[key] = call
        return call
