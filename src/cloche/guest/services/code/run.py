"""One piece of code on its way through a context, and the limits on what it gives back."""

from __future__ import annotations

import codecs
import json
import re
from collections import deque

from cloche.guest.services.lines import Events, Message

MAX_OUTPUT, MAX_RESULTS, KEPT_END = 4 << 20, 16 << 20, 64 << 10
_RESULT_COST, _CHANGE_COST = 1000, 16
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_Decoder = codecs.getincrementaldecoder("utf-8")


class Run:
    """Past the limit on output, only its end is kept. Nothing is told after end()."""

    def __init__(self, events: Events, request: Message) -> None:
        self.id: str = request["id"]
        self.request, self._events = request, events
        self.stopped_for: str | None = None
        self.has_ended, self._stream = False, "stdout"
        self._decoders = {name: _Decoder("surrogateescape") for name in ("stdout", "stderr")}
        self._room, self._room_for_results, self._cut = MAX_OUTPUT, MAX_RESULTS, 0
        self._tail: deque[tuple[str, bytes]] = deque()
        self._tail_size, self._has_lost_results = 0, False
        self._error: Message | None = None

    def output(self, stream: str, data: bytes) -> None:
        if self.has_ended:
            return
        fitting, rest = data[: self._room], data[self._room :][-KEPT_END:]
        # Output that keeps changing streams takes an event for each piece.
        cost, self._stream = _CHANGE_COST * (stream != self._stream), stream
        self._room = max(self._room - len(fitting) - cost, 0)
        self._cut += len(data) - len(fitting) - len(rest)
        self._pass_on(stream, fitting)
        if rest:
            self._tail.append((stream, rest))
            self._tail_size += len(rest)
            while self._tail_size - len(self._tail[0][1]) >= KEPT_END:
                self._tail_size -= (size := len(self._tail.popleft()[1]))
                self._cut += size

    def _pass_on(self, stream: str, data: bytes, is_last: bool = False) -> None:
        if text := self._decoders[stream].decode(data, is_last):
            self._events.add_text(self.id, "output", text, stream=stream)

    def result(self, formats: Message | None, is_main: bool) -> None:
        """Of one that is too large, the formats that fit. None is one too large to read."""
        kept: Message = {}
        room = self._room_for_results - _RESULT_COST
        for name, value in sorted((formats or {}).items(), key=lambda it: it[0] != "text/plain"):
            if (size := len(name) + len(json.dumps(value))) <= room:
                kept[name], room = value, room - size
            elif name == "text/plain" and isinstance(value, str) and (room > 0 or is_main):
                kept[name] = value[:KEPT_END]
                room -= len(json.dumps(kept[name]))
        self._has_lost_results |= kept != formats
        if kept and not self.has_ended:
            self._room_for_results = room
            self._events.tell(self.id, "result", main=is_main, data=kept)

    def fail(self, name: object, value: object, traceback: object) -> None:
        parts = {"name": name, "value": value, "traceback": traceback}
        self._error = {key: _shortened(_COLOURS.sub("", str(it))) for key, it in parts.items()}

    def end(self, exit_code: int | None = None) -> None:
        if self.has_ended:
            return
        self.pass_on_the_rest()
        reason = self.stopped_for or ("failed" if self._error else "finished")
        if reason == "timeout":
            value = f"the code ran for more than {self.request['timeout']:g} s"
            self.fail("TimeoutError", value, (self._error or {}).get("traceback", ""))
        elif reason == "interrupted" and (not self._error or exit_code is not None):
            self.fail("Interrupted", "the code was interrupted", "")
        self.report(reason, exit_code)

    def report(self, reason: str, exit_code: int | None) -> None:
        self.has_ended = True
        self._events.tell(self.id, "end", end_reason=reason, error=self._error, exit_code=exit_code)
        self._events.flush()

    def pass_on_the_rest(self) -> None:
        if self._cut or self._has_lost_results:
            self._events.tell(self.id, "cut", size=self._cut, results=self._has_lost_results)
        while self._tail:
            self._pass_on(*self._tail.popleft())
        for stream in self._decoders:
            self._pass_on(stream, b"", is_last=True)


def _shortened(text: str) -> str:
    half = KEPT_END // 2
    return text if len(text) <= KEPT_END else f"{text[:half]}\n[cut]\n{text[-half:]}"
