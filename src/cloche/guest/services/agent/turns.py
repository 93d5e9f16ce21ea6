"""Prompts, one at a time, and what is said to the agent while it works."""

from __future__ import annotations

from collections import deque

from cloche.guest.services.agent.permissions import Permissions
from cloche.guest.services.agent.rpc import Peer
from cloche.guest.services.agent.updates import Updates, cut
from cloche.guest.services.lines import Message

MAX_WAITING = 64


class Turns:
    def __init__(
        self, peer: Peer, updates: Updates, permissions: Permissions, session: Message
    ) -> None:
        self._peer, self._updates, self._permissions = peer, updates, permissions
        self._session, self._can_steer = {"sessionId": session["session_id"]}, session["can_steer"]
        self.waiting: deque[tuple[str, str]] = deque()
        self._unsaid: list[str] = []
        self._outcome: tuple[Message, str | None] | None = None
        self._steering, self._is_cancelled = 0, False

    def open(self) -> list[str]:
        return [*filter(None, [self._updates.turn]), *(turn for turn, _ in self.waiting)]

    def prompt(self, turn: str, text: str) -> None:
        self.waiting.append((turn, text))
        self._next()

    def _next(self) -> None:
        if self.waiting and not self._updates.turn:
            turn, text = self.waiting.popleft()
            self._updates.begin(turn)
            self._updates.tell("prompt", text=text)
            self._is_cancelled = False
            self._say(text)

    def _said(self, text: str) -> Message:
        return self._session | {"prompt": [{"type": "text", "text": text}]}

    def _say(self, text: str) -> None:
        self._peer.ask("session/prompt", self._said(text), self._on_answer)

    def steer(self, turn: str, text: str) -> str:
        """Gives the turn that it joins. An agent that can't be steered is stopped and told."""
        if not (running := self._updates.turn) or self._is_cancelled:
            self.prompt(turn, text)
            return turn
        self._updates.tell("steer", text=text)
        if not self._can_steer:
            self._break_in(text)
            return running

        def on_answer(result: Message, complaint: str | None) -> None:
            self._steering -= 1
            if result.get("outcome") != "injected" and not self._is_cancelled:
                self._break_in(text)
            self._go_on()

        self._steering += 1
        how = {"_meta": {"steering": {"idleBehavior": "promptRequired"}}}
        self._peer.ask("_session/steering", self._said(text) | how, on_answer)
        return running

    def _break_in(self, text: str) -> None:
        self._unsaid.append(text)
        self._interrupt()

    def _interrupt(self) -> None:
        if not self._outcome:
            self._peer.send(method="session/cancel", params=self._session)
        self._permissions.cancel_all()

    def cancel(self) -> None:
        while self.waiting:
            turn, text = self.waiting.popleft()
            self._updates.tell("prompt", turn_id=turn, text=text)
            self._updates.tell("turn_end", turn_id=turn, stop_reason="cancelled", error=None)
        if self._updates.turn:
            self._unsaid, self._is_cancelled = [], True
            self._interrupt()

    def _on_answer(self, result: Message, complaint: str | None) -> None:
        self._outcome = result, complaint
        self._go_on()

    def _go_on(self) -> None:
        if not self._outcome or self._steering:
            return
        (result, complaint), self._outcome = self._outcome, None
        self._permissions.cancel_all()
        if self._unsaid:
            text, self._unsaid = "\n\n".join(self._unsaid), []
            self._say(text)
            return
        reason = cut(result.get("stopReason", "end_turn"))
        if complaint:
            reason, complaint = ("cancelled", None) if self._is_cancelled else ("error", complaint)
        self._updates.tell("turn_end", stop_reason=reason, error=complaint)
        self._updates.begin(None)
        self._next()
