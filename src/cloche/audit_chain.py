"""The audit log's hash chain. The server and an offline check of an export both use this."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

FORMAT, BEGINNING = 1, "0" * 64
HASHED = (
    *("team_id", "id", "time", "actor_id", "actor", "address", "operation", "target", "detail"),
    *("outcome", "status", "code", "request_id", "previous"),
)
_encode = json.JSONEncoder(separators=(",", ":")).encode


def hash_of(entry: Mapping[str, Any]) -> str:
    return hashlib.sha256(_encode([FORMAT, *(entry[name] for name in HASHED)]).encode()).hexdigest()


@dataclass(kw_only=True)
class Verification:
    """`head` is the last hash. Keep it elsewhere, and `expect` it later."""

    ok: bool = True
    entries: int = 0
    first: int | None = None
    head: str | None = None
    problem: str | None = None

    def fail(self, problem: str) -> None:
        self.ok, self.problem = False, self.problem or problem


class Walk:
    """Takes a chain's entries, the oldest first. Without a `start` it trusts the first's place."""

    def __init__(self, expect: str | None, start: tuple[int, str] | None = None) -> None:
        self.result, self.last = Verification(), start
        self._expected = expect and expect.strip().lower()
        if start and start[1] == self._expected:
            self._expected = None

    def take(self, entry: Mapping[str, Any]) -> None:
        number = entry["id"]
        if self.last and number != self.last[0] + 1:
            self.result.fail(f"entry {self.last[0] + 1} is missing, or out of its place")
        elif hash_of(entry) != entry["hash"]:
            self.result.fail(f"entry {number} has been changed")
        elif self.last and entry["previous"] != self.last[1]:
            self.result.fail(f"entry {number} does not follow from the one before it")
        self.last, self.result.head = (number, entry["hash"]), entry["hash"]
        self.result.entries += 1
        self.result.first = self.result.first or number
        if entry["hash"] == self._expected:
            self._expected = None

    def end(self) -> Verification:
        if self._expected:
            self.result.fail("no entry has the hash that was expected")
        return self.result
