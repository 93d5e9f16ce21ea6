# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""Events, and the webhooks that they are sent to."""

from __future__ import annotations

import builtins
import contextlib
import time
from collections.abc import Generator, Sequence

from cloche.client._sync.connection import PATIENCE, Connection
from cloche.client.messages import Json, segment
from cloche.client.runners import SyncRunner
from cloche.errors import ServerUnavailableError, WebhookNotFoundError
from cloche.results import Event, from_json

_WEBHOOKS = "/v1/webhooks"


class Events:
    """Every change of state of the team's sandboxes, or of one that is given by id or name."""

    @classmethod
    def list(cls, sandbox: str | None = None, *, after: int = 0) -> builtins.list[Event]:
        """The oldest first, from the one after that id."""
        return listed(Connection(), sandbox, after)

    @classmethod
    def follow(cls, sandbox: str | None = None, *, after: int | None = None) -> Generator[Event]:
        """Without end, from now or after that id. A broken connection loses and repeats nothing."""
        connection, give_up = Connection(), None
        while True:
            query = {"sandbox": sandbox, "after": after}
            lines = connection.events("GET", "/v1/events/stream", query=query)
            try:
                with contextlib.closing(lines):
                    for line in lines:
                        give_up, after = 0.0, line.get("id", line.get("after", after))
                        if line["type"] == "event":
                            yield from_json(Event, line)
            except ServerUnavailableError:
                if give_up is None or 0 < give_up < time.monotonic():
                    raise
                give_up = give_up or time.monotonic() + PATIENCE
            SyncRunner.sleep(0.1)


def listed(connection: Connection, sandbox: str | None, after: int) -> list[Event]:
    found = connection.items("/v1/events", sandbox=sandbox, after=after)
    return [from_json(Event, each) for each in found]


class Webhook:
    """A URL that is sent events. Only the one that create() returns has its `secret`."""

    def __init__(self, connection: Connection, info: Json) -> None:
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
    def create(cls, url: str, *, states: Sequence[str] | None = None) -> Webhook:
        """It is sent the events from now on: all, or those of these states."""
        connection, body = Connection(), {"url": url, "states": states}
        return cls(connection, connection.call("POST", _WEBHOOKS, body=body))

    @classmethod
    def get(cls, id: str) -> Webhook:
        connection = Connection()
        return cls(connection, connection.call("GET", f"{_WEBHOOKS}/{segment(id)}"))

    @classmethod
    def list(cls) -> builtins.list[Webhook]:
        connection = Connection()
        return [cls(connection, info) for info in connection.items(_WEBHOOKS)]

    def delete(self) -> None:
        """Deleting twice is no error."""
        self._connection.delete(f"{_WEBHOOKS}/{self.id}", WebhookNotFoundError)
