"""What the agent asks leave to do."""

from __future__ import annotations

import os

from cloche.guest.services.agent.rpc import Peer, as_object, objects_in
from cloche.guest.services.agent.updates import Updates, cut
from cloche.guest.services.lines import Message

_MOST_WAITING, _MOST_OPTIONS = 32, 16
_KINDS = {"allow": ("allow_once", "allow_always"), "deny": ("reject_once", "reject_always")}


class Permissions:
    """`policy` is "allow", "deny" or "ask"."""

    def __init__(self, peer: Peer, updates: Updates, policy: str) -> None:
        self._peer, self._updates, self._policy = peer, updates, policy
        self.waiting: dict[str, Message] = {}
        self._keys: dict[str, object] = {}

    def ask(self, params: Message, key: object) -> None:
        call = self._updates.call(as_object(params.get("toolCall")))
        names = {"id": "optionId", "name": "name", "kind": "kind"}
        options = [
            {ours: cut(each.get(theirs), 200) for ours, theirs in names.items()}
            for each in objects_in(params.get("options"))[:_MOST_OPTIONS]
        ]
        request = {"id": (name := f"pm{os.urandom(5).hex()}"), "title": call["title"]}
        self.waiting[name], self._keys[name] = request | {"options": options}, key
        about = {"tool_call_id": call["id"], "input": call["input"]}
        self._updates.tell("permission_request", **self.waiting[name], **about)
        if self._policy != "ask" or len(self.waiting) > _MOST_WAITING:
            self._settle(name, self._option(name, "allow" if self._policy == "allow" else "deny"))

    def _option(self, name: str, wish: str) -> Message | None:
        """The wishes "allow" and "deny" are for once, whatever the agent calls its options."""
        options: list[Message] = self.waiting[name]["options"]
        if wish not in _KINDS:
            return next((each for each in options if each["id"] == wish), None)
        return next((it for kind in _KINDS[wish] for it in options if it["kind"] == kind), None)

    def answer(self, name: str, wish: str) -> str | None:
        """Gives the reason for a refusal."""
        if name not in self.waiting:
            return "no such request is waiting"
        if not (option := self._option(name, wish)) and wish != "deny":
            offered = ", ".join(each["id"] for each in self.waiting[name]["options"])
            return f"the request has no such option. It has {offered}"
        self._settle(name, option)
        return None

    def cancel_all(self) -> None:
        for name in list(self.waiting):
            self._settle(name, None)

    def _settle(self, name: str, option: Message | None) -> None:
        del self.waiting[name]
        outcome = {"outcome": "selected", "optionId": option["id"]} if option else None
        self._peer.send(
            id=self._keys.pop(name), result={"outcome": outcome or {"outcome": "cancelled"}}
        )
        is_allowed = bool(option and option["kind"] in _KINDS["allow"])
        self._updates.tell(
            "permission_answer", id=name, option=option and option["id"], allowed=is_allowed
        )
