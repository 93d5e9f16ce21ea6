"""A sandbox's contexts: interpreters that keep their state from one piece of code to the next."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from cloche.errors import (
    ContextNotFoundError,
    InvalidArgumentError,
    NameTakenError,
    NotFoundError,
    ProgramNotRunnableError,
)
from cloche.host.executions import Event, Repeated, events_of, offset_of
from cloche.host.process import Process, Service
from cloche.host.sandbox import Sandbox
from cloche.host.services import Services, end_detail, how_it_ended, service_of

Language = Literal["python", "javascript", "shell"]


class ContextInfo(BaseModel):
    name: str
    language: str
    cwd: str | None = Field(description="Where it starts.")
    user: str | None
    state: Literal["running", "ended"] = Field(description="More code starts an ended one again.")
    end_detail: str | None = Field(description="Why it ended, with its last output.")
    process_id: str
    started: float = Field(description="Seconds since 1970.")


@dataclass(frozen=True)
class Code:
    """A repeated `id` is a retry. No `text` only waits for the context to be ready. `env` is for
    this code alone, and needs a context that is ready.
    """

    id: str
    text: str | None
    timeout: float | None = None
    env: dict[str, str] = field(default_factory=dict)
    is_counted: bool = True


async def describe(process: Process) -> ContextInfo:
    service, detail = service_of(process), await end_detail(process)
    return ContextInfo(
        **service.model_dump(include={"name", "cwd", "user"}),
        language=service.variant,
        state="ended" if detail else "running",
        end_detail=detail,
        process_id=process.id,
        started=process.info().started,
    )


class Contexts(Services):
    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(sandbox, "code")

    def _missing(self, name: str) -> NotFoundError:
        return ContextNotFoundError(f"the sandbox has no context {name!r}")

    def named(self, name: str | None, language: str | None) -> Service:
        """The one that exists, or else one to make. Each language has one of its own name."""
        name = name or language or "python"
        if not (found := self.by_name().get(name)):
            is_default = name in ("javascript", "shell")
            return Service(
                kind="code", name=name, variant=language or (name if is_default else "python")
            )
        if language not in (None, own := (service := service_of(found[-1])).variant):
            raise InvalidArgumentError(f"the context {name!r} runs {own}, not {language}")
        return service

    async def create(self, wanted: Service) -> Process:
        """Returns when it is ready. One that is the same already is left as it is."""
        found = self.by_name().get(wanted.name)
        if found and service_of(found[-1]) != wanted:
            raise NameTakenError(f"the sandbox has another context named {wanted.name!r}")
        async for _ in self.execute(wanted, Code(secrets.token_hex(8), None)):
            pass
        return self.find(wanted.name)

    async def execute(self, context: Service, code: Code) -> AsyncGenerator[list[Event]]:
        """The code goes on if its reader leaves."""
        is_new = has_begun = False
        while not (is_new or has_begun):
            process, is_new, restart_reason = await self._running(context)
            offset, env = process.log.end, self._sandbox.env() | context.env
            request: dict[str, object] = {"id": code.id, "code": code.text, "timeout": code.timeout}
            request |= {"env": env | code.env, "counts": code.is_counted and code.text is not None}
            await self.send(process, op="run", restart_reason=restart_reason, **request)
            try:
                async with contextlib.aclosing(events_of(process, code.id, offset)) as batches:
                    async for events in batches:
                        has_begun = True
                        yield events
            except Repeated:
                async with contextlib.aclosing(self.replay(context.name, code.id)) as batches:
                    async for events in batches:
                        yield events
                return
        if not has_begun:
            cause, last_words = await how_it_ended(process)
            self._sandbox.journal.remove(process)
            message = f"the context {context.name!r} could not start: {last_words or cause}"
            hint = "Install what it lacks, or use the default image."
            raise ProgramNotRunnableError(message, hint)

    async def _running(self, context: Service) -> tuple[Process, bool, str | None]:
        """Its command, whether that is new, and what became of the one before."""
        if process := await self.running(context.name):
            return process, False, None
        earlier = self.by_name().get(context.name)
        process = await self.start(context)
        return process, True, await end_detail(earlier[-1]) if earlier else None

    async def replay(self, name: str, execution_id: str) -> AsyncGenerator[list[Event]]:
        """From its beginning, and on to its end."""
        for process in reversed(self.commands(name)):
            if (offset := await offset_of(process, execution_id)) is not None:
                async with contextlib.aclosing(events_of(process, execution_id, offset)) as batches:
                    async for events in batches:
                        yield events
                return
        message = f"the context keeps nothing of the execution {execution_id[:80]!r}"
        raise NotFoundError(message, "Run the code again.")

    async def interrupt(self, name: str, only: str | None = None) -> None:
        """`only` is an execution's id."""
        await self.send(self.find(name), op="interrupt", only=only)

    async def restart(self, name: str) -> Process:
        context = service_of(self.find(name))
        await self.kill(self.commands(name))
        return await self.create(context)
