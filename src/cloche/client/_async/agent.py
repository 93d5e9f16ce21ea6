"""Coding agents, driven from outside their sandbox."""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncGenerator, Mapping, Sequence

from cloche.agent_events import (
    AgentDefinition,
    AgentEvent,
    PermissionRequest,
    TurnResult,
    event_from,
    turns_in,
)
from cloche.client._async.connection import PATIENCE, AsyncConnection
from cloche.client.messages import Json, segment
from cloche.client.runners import AsyncRunner
from cloche.errors import AgentNotFoundError, NotFoundError, ServerUnavailableError
from cloche.results import from_json

_DEFINITIONS = "/v1/agents"


class AsyncTurn:
    """A prompt, and the work that it began. That goes on whether or not anyone reads it."""

    def __init__(self, agent: AsyncAgent, info: Json) -> None:
        self._agent, self._offset = agent, info["offset"]
        self.id: str = info["id"]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def events(self, offset: int | None = None) -> AsyncGenerator[AgentEvent]:
        """From its beginning, or from `offset`, to its end."""
        return self._agent._events(self._offset if offset is None else offset, True, self.id)

    async def wait(self) -> TurnResult:
        for turn in turns_in([event async for event in self.events()]):
            return turn
        raise NotFoundError(f"the agent keeps nothing of the turn {self.id!r}", "Prompt it again.")


class AsyncAgent:
    """From Sandbox.agent(). `state` is "starting", "idle", "working", "waiting" or "ended".

    Its attributes are as of when it was last fetched or refreshed.
    """

    def __init__(self, connection: AsyncConnection, sandbox_path: str, info: Json) -> None:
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
    async def register(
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
        info = await AsyncConnection().call("PUT", path, body={**body, **more})
        return from_json(AgentDefinition, info)

    @staticmethod
    async def unregister(name: str) -> None:
        await AsyncConnection().call("DELETE", f"{_DEFINITIONS}/{segment(name)}")

    @staticmethod
    async def definition(name: str) -> AgentDefinition:
        info = await AsyncConnection().call("GET", f"{_DEFINITIONS}/{segment(name)}")
        return from_json(AgentDefinition, info)

    @staticmethod
    async def definitions() -> list[AgentDefinition]:
        """The built-in agents, and the team's own."""
        return [
            from_json(AgentDefinition, it) for it in await AsyncConnection().items(_DEFINITIONS)
        ]

    async def _post(self, route: str, **body: object) -> Json:
        return await self._connection.call("POST", f"{self._path}/{route}", body=body or None)

    async def prompt(self, text: str) -> AsyncTurn:
        """Returns at once. It waits behind earlier turns. An agent that has ended is restarted."""
        return AsyncTurn(self, await self._post("prompt", text=text))

    async def steer(self, text: str) -> AsyncTurn:
        """Add to the turn that runs, and get the rest of that. If none runs, it begins one."""
        return AsyncTurn(self, await self._post("steer", text=text))

    async def cancel(self) -> None:
        """Ask it to end the turn that runs, and drop those that wait."""
        await self._post("cancel")

    async def answer(self, request: PermissionRequest | str, option: bool | str) -> None:
        """True allows it once, and False denies it once. A string is one of its options' ids."""
        key = request.id if isinstance(request, PermissionRequest) else request
        wish = ("allow" if option else "deny") if isinstance(option, bool) else option
        await self._post(f"requests/{segment(key)}", option=wish)

    def events(self, offset: int = 0, *, follow: bool = True) -> AsyncGenerator[AgentEvent]:
        """Those after `offset` until the agent ends, or with follow=False, what there is now."""
        return self._events(offset, follow, None)

    def turn(self, id: str) -> AsyncTurn:
        return AsyncTurn(self, {"id": id, "offset": 0})

    async def _events(
        self, offset: int, follow: bool, turn: str | None
    ) -> AsyncGenerator[AgentEvent]:
        """After a broken connection it goes on from its offset: nothing is lost or repeated."""
        give_up = 0.0
        while True:
            query, began = {"offset": offset, "follow": follow, "turn": turn}, time.monotonic()
            events = self._connection.events("GET", f"{self._path}/events", query=query)
            try:
                async with contextlib.aclosing(events):
                    async for event in events:
                        give_up, offset = 0.0, event["offset"]
                        yield event_from(event)
                return
            except ServerUnavailableError:
                if not give_up or time.monotonic() > began + 2 * PATIENCE:
                    give_up = time.monotonic() + PATIENCE
                if time.monotonic() > give_up:
                    raise
            await AsyncRunner.sleep(0.1)

    async def history(self) -> list[TurnResult]:
        """Its turns so far, the oldest first."""
        return turns_in([event async for event in self.events(follow=False)])

    async def refresh(self) -> None:
        self._take(await self._connection.call("GET", self._path))

    async def restart(self) -> None:
        """Kill it, with all that it started. The new one takes up its session, if it can."""
        self._take(await self._post("restart"))

    async def delete(self) -> None:
        """Kill it, with all that it started, and forget its events. Deleting twice is no error."""
        await self._connection.delete(self._path, AgentNotFoundError)
