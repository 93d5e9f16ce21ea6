# Made by scripts/make_sync.py from _async/. Edit that, not this.
"""Coding agents, driven from outside their sandbox."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Generator, Mapping, Sequence

from cloche.agent_events import (
    AgentDefinition,
    AgentEvent,
    PermissionRequest,
    TurnResult,
    event_from,
    turns_in,
)
from cloche.client._sync.connection import PATIENCE, Connection
from cloche.client.messages import Json, segment
from cloche.client.runners import SyncRunner
from cloche.errors import AgentNotFoundError, NotFoundError, ServerUnavailableError
from cloche.results import from_json

_DEFINITIONS = "/v1/agents"


class Turn:
    """A prompt, and the work that it began. That goes on whether or not anyone reads it."""

    def __init__(self, agent: Agent, info: Json) -> None:
        self._agent, self._offset = agent, info["offset"]
        self.id: str = info["id"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def events(self, offset: int | None = None) -> Generator[AgentEvent]:
        """From its beginning, or from `offset`, to its end."""
        return self._agent._events(self._offset if offset is None else offset, True, self.id)

    def wait(self) -> TurnResult:
        for turn in turns_in([event for event in self.events()]):
            return turn
        raise NotFoundError(f"the agent keeps nothing of the turn {self.id!r}", "Prompt it again.")


class Agent:
    """From Sandbox.agent(). `state` is "starting", "idle", "working", "waiting" or "ended".

    Its attributes are as of when it was last fetched or refreshed.
    """

    def __init__(self, connection: Connection, sandbox_path: str, info: Json) -> None:
        self._connection, self._path = connection, f"{sandbox_path}/agents/{segment(info['name'])}"
        self.sandbox_id = sandbox_path.rpartition("/")[2]
        self._take(info)

    def _take(self, info: Json) -> None:
        self._info = info
        self.name: str = info["name"]
        self.program: str | None = info["program"]
        self.state: str = info["state"]
        self.end_detail: str | None = info["end_detail"]
        self.requests: list[dict[str, object]] = info["requests"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name} {self.state}>"

    @staticmethod
    def register(
        name: str,
        command: Sequence[str],
        *,
        terminal: Sequence[str] | None = None,
        image: str | None = None,
        keys: Mapping[str, Sequence[str] | Mapping[str, object]] | None = None,
        env: Mapping[str, str] | None = None,
        options: Mapping[str, str] | None = None,
        auth_method: str | None = None,
    ) -> AgentDefinition:
        """`command` speaks the Agent Client Protocol, and `terminal` is its interface for people.

        It needs one of the secrets in `keys`, which has the usual hosts of each, or a dict of
        their `hosts` and `header`.
        """
        body = {"command": command, "terminal": terminal, "image": image, "keys": keys}
        more = {"env": env, "options": options, "auth_method": auth_method}
        path = f"{_DEFINITIONS}/{segment(name)}"
        info = Connection().call("PUT", path, body={**body, **more})
        return from_json(AgentDefinition, info)

    @staticmethod
    def unregister(name: str) -> None:
        Connection().call("DELETE", f"{_DEFINITIONS}/{segment(name)}")

    @staticmethod
    def definition(name: str) -> AgentDefinition:
        info = Connection().call("GET", f"{_DEFINITIONS}/{segment(name)}")
        return from_json(AgentDefinition, info)

    @staticmethod
    def definitions() -> list[AgentDefinition]:
        """The built-in agents, and the team's own."""
        return [from_json(AgentDefinition, it) for it in Connection().items(_DEFINITIONS)]

    def _post(self, route: str, **body: object) -> Json:
        return self._connection.call("POST", f"{self._path}/{route}", body=body or None)

    def prompt(self, text: str) -> Turn:
        """Returns at once. It waits behind earlier turns. An agent that has ended is restarted."""
        return Turn(self, self._post("prompt", text=text))

    def steer(self, text: str) -> Turn:
        """Add to the turn that runs, and get the rest of that. If none runs, it begins one."""
        return Turn(self, self._post("steer", text=text))

    def cancel(self) -> None:
        """Ask it to end the turn that runs, and drop those that wait."""
        self._post("cancel")

    def answer(self, request: PermissionRequest | str, option: bool | str) -> None:
        """True allows it once, and False denies it once. A string is one of its options' ids."""
        key = request.id if isinstance(request, PermissionRequest) else request
        wish = ("allow" if option else "deny") if isinstance(option, bool) else option
        self._post(f"requests/{segment(key)}", option=wish)

    def events(self, offset: int = 0, *, follow: bool = True) -> Generator[AgentEvent]:
        """Those after `offset` until the agent ends, or with follow=False, what there is now."""
        return self._events(offset, follow, None)

    def turn(self, id: str) -> Turn:
        return Turn(self, {"id": id, "offset": 0})

    def _events(self, offset: int, follow: bool, turn: str | None) -> Generator[AgentEvent]:
        """After a broken connection it goes on from its offset: nothing is lost or repeated."""
        give_up = 0.0
        while True:
            query, began = {"offset": offset, "follow": follow, "turn": turn}, time.monotonic()
            events = self._connection.events("GET", f"{self._path}/events", query=query)
            try:
                with contextlib.closing(events):
                    for event in events:
                        give_up, offset = 0.0, event["offset"]
                        yield event_from(event)
                return
            except ServerUnavailableError:
                if not give_up or time.monotonic() > began + 2 * PATIENCE:
                    give_up = time.monotonic() + PATIENCE
                if time.monotonic() > give_up:
                    raise
            SyncRunner.sleep(0.1)

    def history(self) -> list[TurnResult]:
        """Its turns so far, the oldest first."""
        return turns_in([event for event in self.events(follow=False)])

    def refresh(self) -> None:
        self._take(self._connection.call("GET", self._path))

    def restart(self) -> None:
        """Kill it, with all that it started. The new one takes up its session, if it can."""
        self._take(self._post("restart"))

    def delete(self) -> None:
        """Kill it, with all that it started, and forget its events. Deleting twice is no error."""
        self._connection.delete(self._path, AgentNotFoundError)
