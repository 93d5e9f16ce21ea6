"""Events, and the webhooks that they are sent to."""

from __future__ import annotations

import builtins
import contextlib
import time
from collections.abc import AsyncGenerator, Sequence

from cloche.client._async.connection import PATIENCE, AsyncConnection
from cloche.client.messages import Json, segment
from cloche.client.runners import AsyncRunner
from cloche.errors import ServerUnavailableError, WebhookNotFoundError
from cloche.results import Event, from_json

_WEBHOOKS = "/v1/webhooks"


class AsyncEvents:
    """Every change of state of the team's sandboxes, or of one that is given by id or name."""

    @classmethod
    async def list(cls, sandbox: str | None = None, *, after: int = 0) -> builtins.list[Event]:
        """The oldest first, from the one after that id."""
        return await listed(AsyncConnection(), sandbox, after)

    @classmethod
    async def follow(
        cls, sandbox: str | None = None, *, after: int | None = None
    ) -> AsyncGenerator[Event]:
        """Without end, from now or after that id. A broken connection loses and repeats nothing."""
        connection, give_up = AsyncConnection(), None
        while True:
            query = {"sandbox": sandbox, "after": after}
            lines = connection.events("GET", "/v1/events/stream", query=query)
            try:
                async with contextlib.aclosing(lines):
                    async for line in lines:
                        give_up, after = 0.0, line.get("id", line.get("after", after))
                        if line["type"] == "event":
                            yield from_json(Event, line)
            except ServerUnavailableError:
                if give_up is None or 0 < give_up < time.monotonic():
                    raise
                give_up = give_up or time.monotonic() + PATIENCE
            await AsyncRunner.sleep(0.1)


async def listed(connection: AsyncConnection, sandbox: str | None, after: int) -> list[Event]:
    found = await connection.items("/v1/events", sandbox=sandbox, after=after)
    return [from_json(Event, each) for each in found]


class AsyncWebhook:
    """A URL that is sent events. Only the one that create() returns has its `secret`."""

    def __init__(self, connection: AsyncConnection, info: Json) -> None:
        self._connection, self._info = connection, info
        self.id: str = info["id"]
        self.url: str = info["url"]
        self.states: builtins.list[str] | None = info["states"]
        self.secret: str | None = info.get("secret")
        self.delivered: int = info["delivered"]
        self.failures: int = info["failures"]
        self.last_error: str | None = info["last_error"]
        self.created: float = info["created"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    @classmethod
    async def create(cls, url: str, *, states: Sequence[str] | None = None) -> AsyncWebhook:
        """It is sent the events from now on: all, or those of these states."""
        connection, body = AsyncConnection(), {"url": url, "states": states}
        return cls(connection, await connection.call("POST", _WEBHOOKS, body=body))

    @classmethod
    async def get(cls, id: str) -> AsyncWebhook:
        connection = AsyncConnection()
        return cls(connection, await connection.call("GET", f"{_WEBHOOKS}/{segment(id)}"))

    @classmethod
    async def list(cls) -> builtins.list[AsyncWebhook]:
        connection = AsyncConnection()
        return [cls(connection, info) for info in await connection.items(_WEBHOOKS)]

    async def delete(self) -> None:
        """Deleting twice is no error."""
        await self._connection.delete(f"{_WEBHOOKS}/{self.id}", WebhookNotFoundError)
