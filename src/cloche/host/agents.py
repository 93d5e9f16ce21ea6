"""The coding agents that run in a sandbox."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import AsyncGenerator
from typing import Literal

from pydantic import BaseModel, Field

from cloche.errors import (
    AgentFailedError,
    AgentNotFoundError,
    InvalidArgumentError,
    LimitError,
    ServerUnavailableError,
)
from cloche.host.agent_events import (
    Event,
    Question,
    State,
    base_after,
    base_of,
    events_of,
    state_of,
)
from cloche.host.process import Process, Service
from cloche.host.replies import checked, printable
from cloche.host.sandbox import Sandbox
from cloche.host.services import Services, end_detail, lines_of, service_of


class AgentInfo(BaseModel):
    name: str
    agent: str = Field(description="The name of its definition.")
    program: str | None = Field(description="What it calls itself, with its version.")
    state: Literal["starting", "idle", "working", "waiting", "ended"]
    end_detail: str | None = Field(description="Why it ended, with its last output.")
    turns: list[str] = Field(description="The one that runs, and then those that wait.")
    requests: list[Question] = Field(description="Permission requests that wait for an answer.")
    cwd: str | None
    permissions: str
    process_id: str
    started: float = Field(description="Seconds since 1970.")


class TurnInfo(BaseModel):
    id: str
    offset: int = Field(description="Its events, or for a steer the rest of them, come after this.")


async def describe(process: Process) -> AgentInfo:
    service, detail, state = service_of(process), await end_detail(process), await state_of(process)
    doing = "waiting" if state.requests else "working" if state.turns else "idle"
    return AgentInfo.model_validate(
        service.model_dump(include={"name", "cwd"})
        | {"agent": service.variant, "permissions": service.settings["permissions"]}
        | {"state": "ended" if detail else doing if state.session_id else "starting"}
        | {name: [] if detail else getattr(state, name) for name in ("turns", "requests")}
        | {"program": state.program, "end_detail": detail, "process_id": process.id}
        | {"started": process.info().started}
    )


class Agents(Services):
    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(sandbox, "agent")

    def _missing(self, name: str) -> AgentNotFoundError:
        return AgentNotFoundError(f"no agent {name!r} has been started in the sandbox")

    async def ready(self, agent: Service) -> Process:
        """One that has ended is started again, and asked to take up its session."""
        while not (process := await self.running(agent.name)):
            settings = agent.settings | {"base": 0}
            if last := self.all().get(agent.name):
                session = (await state_of(last)).session_id or agent.settings.get("session_id")
                settings |= {"base": base_after(last), "session_id": session}
            if self.all().get(agent.name) is last:
                process = await self.start(agent.model_copy(update={"settings": settings}))
                break
        try:
            if not (await state_of(process)).session_id or process.finished.is_set():
                await self.ask(process, secrets.token_hex(8), "greet")
        except AgentFailedError:
            if (
                process.id in self._sandbox.journal.processes
                and not (await state_of(process)).session_id
            ):
                await self.delete([process])
            raise
        return process

    async def ask(self, process: Process, key: str, op: str, **fields: str) -> TurnInfo:
        """A repeated `key` is a retry."""
        start = process.log.end
        await self.send(process, op=op, id=key, **fields)
        async with contextlib.aclosing(lines_of(process, b"=", start, True)) as batches:
            async for lines in batches:
                for line in (each for each in lines if each.body):
                    if (state := checked(State, line.event())).reply_to != key:
                        continue
                    if state.refusal:
                        kind = InvalidArgumentError if op == "answer" else LimitError
                        raise kind(printable(state.refusal), "Read the agent's state.")
                    offset = base_of(process) + (0 if state.is_repeat else start)
                    return TurnInfo(id=state.turn_id or "", offset=offset)
        if not (why := await end_detail(process)):
            raise ServerUnavailableError("the server is stopping")
        raise AgentFailedError(f"the agent {service_of(process).name!r} has ended: {why}")

    async def events(
        self, name: str, offset: int, follow: bool, turn: str | None
    ) -> AsyncGenerator[list[Event]]:
        """It follows until the turn ends, or with no turn, until the agent does."""
        commands = self.commands(name)
        if turn and follow:
            follow = turn in (await state_of(commands[-1])).turns
        for process in commands:
            async with contextlib.aclosing(events_of(process, offset, follow)) as batches:
                async for events in batches:
                    if ours := [each for each in events if _concerns(each, turn)]:
                        yield ours
                    if turn and any(each.type == "turn_end" for each in ours):
                        return


def _concerns(event: Event, turn: str | None) -> bool:
    return turn in (None, event.turn_id) or (event.type, event.turn_id) == ("cut", None)
