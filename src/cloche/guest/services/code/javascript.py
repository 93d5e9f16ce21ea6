"""JavaScript: the image's Node, running scripts/javascript.cjs."""

from __future__ import annotations

import json
import os

from cloche.guest.services.code.kernel import SCRIPTS, Changes, Kernel
from cloche.guest.services.lines import Lines, parsed, write_all

# Above the descriptors that this process has open, so that placing one covers no other.
_REQUESTS, _ANSWERS, _ALARMS = 60, 61, 62


class JavaScript(Kernel):
    def start(self) -> None:
        theirs = {}
        theirs[_REQUESTS], self._requests = os.pipe()
        theirs[_ALARMS], self._alarms = os.pipe()
        answers, theirs[_ANSWERS] = os.pipe()
        Lines(self.loop, answers, self._on_answer)
        flags = ("--no-force-async-hooks-checks", "--no-warnings", "--expose-internals")
        self.child.start(["node", *flags, f"{SCRIPTS}/javascript.cjs"], theirs)

    def execute(self, code: str, changes: Changes) -> None:
        write_all(self._requests, json.dumps({"code": code, "env": changes}).encode() + b"\n")

    def interrupt(self, attempt: int, spared: set[int]) -> None:
        super().interrupt(attempt, spared)
        if attempt == 1:
            os.write(self._alarms, b"!")

    def _on_answer(self, line: bytes | None) -> None:
        kind = (answer := parsed(line)).get("type", "result")
        if kind == "ready":
            self.on_ready()
        elif self.run and kind == "result":
            self.child.drain()
            self.run.result(answer.get("data"), answer.get("main", False))
        elif self.run:
            if error := answer.get("error"):
                self.run.fail(*error)
            self.on_done(None)
