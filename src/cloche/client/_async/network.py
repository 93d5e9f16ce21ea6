"""A sandbox's network."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cloche.client._async.connection import AsyncConnection
from cloche.results import Explanation, NetworkEntry, from_json

Policy = str | dict[str, Any]
Rule = str | Mapping[str, Any]


class AsyncNetwork:
    """A change is in force when its call returns. One that is refused changes nothing."""

    def __init__(self, connection: AsyncConnection, sandbox_path: str) -> None:
        self._connection, self._path = connection, f"{sandbox_path}/network"

    async def _policy(self, method: str, part: str = "", **options: Any) -> Policy:
        policy: Policy = (await self._connection.call(method, self._path + part, **options))[
            "policy"
        ]
        return policy

    async def get(self) -> Policy:
        return await self._policy("GET")

    async def set(self, policy: str | Mapping[str, Any]) -> Policy:
        """One of "none", "packages" and "public", or {"allow": [...], "deny": [...]}."""
        return await self._policy("PUT", body={"policy": policy})

    async def allow(self, *rules: Rule) -> Policy:
        """Add these to the policy."""
        return await self._policy("PATCH", body={"allow": rules})

    async def deny(self, *rules: Rule) -> Policy:
        """Add these to the policy."""
        return await self._policy("PATCH", body={"deny": rules})

    async def remove(self, *rules: Rule) -> Policy:
        """Take these out of the policy, whether they allow or deny."""
        return await self._policy("PATCH", body={"remove": rules}, repeatable=False)

    async def explain(self, url: str, method: str = "GET") -> Explanation:
        """What the gateway would do. Nothing is sent to the URL."""
        query = {"url": url, "method": method}
        found = await self._connection.call("GET", f"{self._path}/explain", query=query)
        return from_json(Explanation, found)

    async def log(self) -> list[NetworkEntry]:
        """The oldest first, open connections too."""
        found = await self._connection.items(f"{self._path}/log")
        return [from_json(NetworkEntry, each) for each in found]

    async def suggest(self, *, refused: bool = True) -> Policy:
        """The smallest allowlist that covers the log, with what lacked a rule or without."""
        return await self._policy("GET", "/suggestion", query={"refused": refused})
