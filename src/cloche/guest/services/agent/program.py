"""Stands between the host and an agent, so that a turn goes on with no client and no server."""

from __future__ import annotations

import json
import os

from cloche.guest.loop import Loop
from cloche.guest.services.agent.handshake import shake_hands
from cloche.guest.services.agent.permissions import Permissions
from cloche.guest.services.agent.rpc import Peer, as_object
from cloche.guest.services.agent.turns import MAX_WAITING, Turns
from cloche.guest.services.agent.updates import Updates
from cloche.guest.services.child import Failure, leave
from cloche.guest.services.lines import Events, Message, take_requests

_START_DEADLINE, _REMEMBERED = 600, 4096


class Driver:
    """Each write ends with its state, which also answers the host's last request."""

    def __init__(self, loop: Loop, settings: Message) -> None:
        self._loop, self._settings = loop, settings
        self._events, self._peer = Events(loop, self._state), Peer(loop, self._die)
        self._updates = Updates(self._events)
        self._permissions = Permissions(self._peer, self._updates, settings["permissions"])
        self._turns: Turns | None = None
        self._session: Message = {}
        self._replies: dict[str, Message] = {}
        self._reply: Message = {}

    def start(self) -> None:
        try:
            self._peer.start(self._settings["command"])
        except Failure as failure:
            leave(127, str(failure))
        self._loop.after(_START_DEADLINE, self._give_up)
        shake_hands(self._peer, self._settings, self._ready, lambda why: self._die(1, why))

    def _give_up(self) -> None:
        self._die(1, f"it did not answer the protocol's handshake in {_START_DEADLINE} s")

    def _die(self, code: int, why: str = "") -> None:
        self._peer.child.drain()
        self._peer.child.signal(9, set())
        self._events.flush()
        leave(code, f"{self._peer.child.last_words()}\n{why}".strip())

    def _ready(self, session: Message) -> None:
        """Updates count from here, since a session that is loaded first tells all its past."""
        self._loop.cancel(self._give_up)
        self._session = session
        self._turns = Turns(self._peer, self._updates, self._permissions, session)
        self._peer.methods["session/request_permission"] = self._permissions.ask
        self._peer.methods["session/update"] = lambda params, key: self._updates.take(
            as_object(params.get("update"))
        )
        self._updates.tell("ready", program=session["program"], resumed=session["resumed"])
        take_requests(self._loop, self._on_request)

    def _state(self) -> Message:
        turns, waiting = self._turns.open() if self._turns else [], self._permissions.waiting
        known = {name: self._session.get(name) for name in ("session_id", "program")}
        reply, self._reply = self._reply, {}
        return known | {"turns": turns, "requests": list(waiting.values()), **reply}

    def _on_request(self, request: Message) -> None:
        if is_new := (key := request["id"]) not in self._replies:
            self._replies[key] = {"reply_to": key, **self._act(request)}
            if len(self._replies) > _REMEMBERED:
                del self._replies[next(iter(self._replies))]
        self._reply = self._replies[key] | {"is_repeat": not is_new}
        self._events.flush()

    def _act(self, request: Message) -> Message:
        assert self._turns
        if (op := request["op"]) in ("prompt", "steer") and len(self._turns.waiting) >= MAX_WAITING:
            return {"refusal": f"{MAX_WAITING} prompts are waiting already"}
        if op == "prompt":
            self._turns.prompt(request["id"], request["text"])
            return {"turn_id": request["id"]}
        if op == "steer":
            return {"turn_id": self._turns.steer(request["id"], request["text"])}
        if op == "answer":
            return {"refusal": self._permissions.answer(request["request_id"], request["option"])}
        if op == "cancel":
            self._turns.cancel()
        return {}


def main(arguments: list[str]) -> None:
    loop = Loop()
    Driver(loop, json.loads(os.environ.pop("CLOCHE_SERVICE"))).start()
    loop.run()
