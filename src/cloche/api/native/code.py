"""Routes that run code in an interpreter, and those for its contexts."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import BaseModel, BeforeValidator, Field

from cloche.api.native.context import (
    IdempotencyKey,
    Page,
    Reference,
    caller,
    plane,
    sandbox_as_it_is,
    sandbox_of,
)
from cloche.api.responses import NDJSON, Streamed, answer, batched_lines, while_connected
from cloche.control import ids
from cloche.control.options import Environment, Name, SandboxOptions, Strict, SystemText
from cloche.errors import InvalidArgumentError
from cloche.host import executions
from cloche.host.activity import AWAITING
from cloche.host.contexts import Code, ContextInfo, Contexts, Language, describe
from cloche.host.executions import CodeError, EndReason, Event
from cloche.host.process import Service
from cloche.host.sandbox import Sandbox
from cloche.languages import usual_name

router = APIRouter(prefix="/v1", tags=["code"])

MAX_CODE = 4 << 20
_CONTEXTS = "/sandboxes/{sandbox}/contexts"
_STREAM = (
    "One JSON object to a line, by `type`: `start`, then any of `output`, `result` and `cut`, then "
    "`end`, or `error`, which is a problem document."
)
_EITHER: dict[int | str, dict[str, Any]] = {
    200: {"description": f"With `stream`: {_STREAM}", "content": {NDJSON: {}}}
}


def _usual_spelling(name: object) -> object:
    return usual_name(name) if isinstance(name, str) else name


AnyLanguage = Annotated[Language, BeforeValidator(_usual_spelling)]
ContextName = Annotated[str, Path(description="A context's name.")]


class _Code(Strict):
    code: SystemText
    language: AnyLanguage | None = Field(None, description="By default the context's, or Python.")
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False, description="Seconds.")
    stream: bool = Field(False, description="Answer with events as they come.")

    def as_code(self, key: str | None) -> Code:
        if len(self.code) > MAX_CODE:
            raise InvalidArgumentError(
                f"the code is over {MAX_CODE >> 20} MiB", "Put data in files."
            )
        return Code(ids.execution_id(key), self.code, self.timeout)


class CodeOptions(_Code):
    context: Name | None = Field(None, description="It is made at first use.")


class ThrowawayOptions(_Code):
    sandbox: SandboxOptions = Field(SandboxOptions(), description="As for a create.")


class ContextOptions(Strict):
    name: Name | None = Field(None, description="By default one is made up.")
    language: AnyLanguage = "python"
    cwd: SystemText | None = None
    env: Environment = Field({})
    user: str | None = Field(None, max_length=256)


class Shown(BaseModel):
    main: bool = Field(description="Whether it is the value of the last expression.")
    data: dict[str, Any] = Field(description="By media type. Binary ones are in base64.")


class Execution(BaseModel):
    id: str
    context: str
    restart_reason: str | None = Field(description="Why the context had lost its state, if it had.")
    stdout: str
    stderr: str
    text: str | None = Field(description="The value of the last expression.")
    results: list[Shown]
    truncated: bool
    end_reason: EndReason
    error: CodeError | None
    exit_code: int | None = Field(description="Of a shell's command.")


async def _gathered(batches: AsyncGenerator[list[Event]]) -> dict[str, Any]:
    whole: dict[str, Any] = {"text": None, "results": [], "truncated": False}
    output: dict[str, list[str]] = {"stdout": [], "stderr": []}
    async with contextlib.aclosing(batches):
        async for events in batches:
            for event in events:
                if isinstance(event, executions.Output):
                    output[event.stream].append(event.text)
                elif isinstance(event, executions.Display):
                    whole["results"].append({"main": event.main, "data": event.data})
                    if event.main and isinstance(text := event.data.get("text/plain"), str):
                        whole["text"] = text
                elif isinstance(event, executions.Cut):
                    whole["truncated"] = True
                else:
                    whole |= event.model_dump(exclude={"type", "number"})
    return whole | {name: "".join(pieces) for name, pieces in output.items()}


async def _answer(request: Request, batches: AsyncGenerator[list[Event]], stream: bool) -> Response:
    if stream:
        return Streamed(batched_lines(batches))
    return answer(await while_connected(request.receive, _gathered(batches)))


@router.post("/sandboxes/{sandbox}/code", response_model=Execution, responses=_EITHER)
async def run_code(
    request: Request,
    sandbox: Reference,
    options: CodeOptions,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Code that fails is a 200 with an `error`. It goes on if the client leaves."""
    code = options.as_code(idempotency_key)
    contexts = Contexts(await sandbox_of(request, sandbox, AWAITING))
    events = contexts.execute(contexts.named(options.context, options.language), code)
    return await _answer(request, events, options.stream)


@router.post("/code", response_model=Execution, responses=_EITHER)
async def run_code_in_a_throwaway(request: Request, options: ThrowawayOptions) -> Response:
    """In a new sandbox, which is deleted when the code ends or the client leaves."""
    caller(request).require("commands:write")
    code = options.as_code(None)
    borrowed = plane(request).borrow(caller(request), options.sandbox, None, will_recur=True)
    box: Sandbox = (await request.scope["cleanup"].enter_async_context(borrowed))[1]
    events = (contexts := Contexts(box)).execute(contexts.named(None, options.language), code)
    return await _answer(request, events, options.stream)


@router.post(_CONTEXTS, status_code=201, response_model=ContextInfo)
async def create_context(
    request: Request,
    sandbox: Reference,
    options: ContextOptions,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Returns when it is ready. One that has the name and the same options is left as it is."""
    name = options.name or f"{options.language}-{ids.execution_id(idempotency_key)[-8:]}"
    how = options.model_dump(include={"cwd", "env", "user"})
    wanted = Service(kind="code", name=name, variant=options.language, **how)
    made = Contexts(await sandbox_of(request, sandbox, AWAITING)).create(wanted)
    return answer(await describe(await while_connected(request.receive, made)), 201)


@router.get(_CONTEXTS, response_model=Page[ContextInfo])
async def list_contexts(request: Request, sandbox: Reference) -> Response:
    found = Contexts(await sandbox_as_it_is(request, sandbox)).all().values()
    return answer({"items": [await describe(each) for each in found], "next_cursor": None})


@router.get(_CONTEXTS + "/{context}", response_model=ContextInfo)
async def get_context(request: Request, sandbox: Reference, context: ContextName) -> Response:
    return answer(await describe(Contexts(await sandbox_as_it_is(request, sandbox)).find(context)))


@router.get(
    _CONTEXTS + "/{context}/executions/{execution}",
    response_model=Execution,
    responses=_EITHER,
)
async def get_execution(
    request: Request,
    sandbox: Reference,
    context: ContextName,
    execution: str,
    stream: Annotated[bool, Query(description="Answer with events as they come.")] = False,
) -> Response:
    """All that it has given back, and the rest when that comes."""
    contexts = Contexts(await sandbox_of(request, sandbox, AWAITING))
    return await _answer(request, contexts.replay(context, execution), stream)


@router.post(_CONTEXTS + "/{context}/interrupt", status_code=204)
async def interrupt_context(request: Request, sandbox: Reference, context: ContextName) -> Response:
    """Stops the code that runs, and any that waits its turn. Variables stay."""
    await Contexts(await sandbox_of(request, sandbox)).interrupt(context)
    return Response(status_code=204)


@router.post(_CONTEXTS + "/{context}/restart", response_model=ContextInfo)
async def restart_context(request: Request, sandbox: Reference, context: ContextName) -> Response:
    """Kills it, with all that it started. Returns when a new one is ready."""
    contexts = Contexts(await sandbox_of(request, sandbox, AWAITING))
    return answer(await describe(await contexts.restart(context)))


@router.delete(_CONTEXTS + "/{context}", status_code=204)
async def delete_context(request: Request, sandbox: Reference, context: ContextName) -> Response:
    """Kills it, with all that it started."""
    contexts = Contexts(await sandbox_of(request, sandbox))
    await contexts.delete(contexts.commands(context))
    return Response(status_code=204)
