# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""A sandbox's network."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cloche.client._sync.connection import Connection
from cloche.results import Explanation, NetworkEntry, from_json

Policy = str | dict[str, Any]
Rule = str | Mapping[str, Any]


class Network:
    """A change is in force when its call returns. One that is refused changes nothing."""

    def __init__(self, connection: Connection, sandbox_path: str) -> None:
        self._connection, self._path = connection, f"{sandbox_path}/network"

    def _policy(self, method: str, part: str = "", **options: Any) -> Policy:
        policy: Policy = (self._connection.call(method, self._path + part, **options))["policy"]
        return policy

    def get(self) -> Policy:
        return self._policy("GET")

    def set(self, policy: str | Mapping[str, Any]) -> Policy:
        """One of "none", "packages" and "public", or {"allow": [...], "deny": [...]}."""
        return self._policy("PUT", body={"policy": policy})

    def allow(self, *rules: Rule) -> Policy:
        """Add these to the policy."""
        return self._policy("PATCH", body={"allow": rules})

    def deny(self, *rules: Rule) -> Policy:
        """Add these to the policy."""
        return self._policy("PATCH", body={"deny": rules})

    def remove(self, *rules: Rule) -> Policy:
        """Take these out of the policy, whether they allow or deny."""
        return self._policy("PATCH", body={"remove": rules}, repeatable=False)

    def explain(self, url: str, method: str = "GET") -> Explanation:
        """What the gateway would do. Nothing is sent to the URL."""
        query = {"url": url, "method": method}
        found = self._connection.call("GET", f"{self._path}/explain", query=query)
        return from_json(Explanation, found)

    def log(self) -> list[NetworkEntry]:
        """The oldest first, open connections too."""
        found = self._connection.items(f"{self._path}/log")
        return [from_json(NetworkEntry, each) for each in found]

    def suggest(self, *, refused: bool = True) -> Policy:
        """The smallest allowlist that covers the log, with what lacked a rule or without."""
        return self._policy("GET", "/suggestion", query={"refused": refused})
