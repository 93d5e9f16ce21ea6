"""The code interpreter's API, on Cloche's own contexts."""

from __future__ import annotations

import contextlib
import secrets
import time
import uuid
from collections.abc import AsyncGenerator

from fastapi import APIRouter, Request, Response
from pydantic import Field

from cloche.api.e2b import INSIDE
from cloche.api.e2b.context import Body, own_row, own_sandbox
from cloche.api.e2b.refusals import words_of
from cloche.api.e2b.steps import HOME
from cloche.api.e2b.typescript import without_types
from cloche.api.native.code import MAX_CODE
from cloche.api.native.context import sandbox_as_it_is
from cloche.api.responses import Streamed, answer, line, while_connected
from cloche.control.built_ins import context_as_e2b_has_it
from cloche.control.options import Environment, SystemText
from cloche.errors import ClocheError, GuestError, InvalidArgumentError, UnsupportedError
from cloche.host import executions
from cloche.host.activity import AWAITING
from cloche.host.contexts import Code, Contexts
from cloche.host.process import Service
from cloche.host.sandbox import Sandbox
from cloche.host.services import service_of
from cloche.languages import usual_name
from cloche.system.tasks import to_its_end

router = APIRouter(prefix=INSIDE)
_TYPED = "typescript"
_LANGUAGES = {"python": "python", "javascript": "javascript", _TYPED: _TYPED, "shell": "bash"}
_ALWAYS_LISTED = ("python", "javascript")
_FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "text/latex": "latex",
    "application/pdf": "pdf",
    "application/json": "json",
    "e2b/data": "data",
    "application/javascript": "javascript",
    "e2b/chart": "chart",
}


class Execute(Body):
    code: SystemText = Field(max_length=MAX_CODE)
    context_id: str | None = Field(None, max_length=128)
    language: str | None = Field(None, max_length=64)
    env_vars: Environment = {}


class NewContext(Body):
    language: str = Field("python", max_length=64)
    cwd: SystemText = Field(HOME, max_length=4095)


def _language(given: str) -> str:
    if (name := _TYPED if given.lower() == "ts" else usual_name(given)) not in _LANGUAGES:
        hint = f"There are {', '.join(_LANGUAGES.values())}."
        raise UnsupportedError(f"the language {given!r} is not supported", hint)
    return name


def _new(name: str, language: str, cwd: str = HOME) -> Service:
    if language != _TYPED:
        return context_as_e2b_has_it(name, language, cwd)
    plain = context_as_e2b_has_it(name, "javascript", cwd)
    return plain.model_copy(update={"settings": {"language": _TYPED}})


def _language_of(context: Service) -> str:
    return _LANGUAGES[context.settings.get("language", context.variant)]


def _context(contexts: Contexts, name: str) -> Service:
    """Each language has one of its own name, from its first use."""
    if name in _LANGUAGES and name not in contexts.by_name():
        return _new(name, name)
    return service_of(contexts.find(name))


def _described(context: Service) -> dict[str, str]:
    return {"id": context.name, "language": _language_of(context), "cwd": context.cwd or HOME}


def _result(shown: executions.Display) -> dict[str, object]:
    data = dict(shown.data)
    if "e2b/data" in data:
        data.pop("application/json", None)
    known = {name: data.pop(kind) for kind, name in _FORMATS.items() if kind in data}
    # E2B gives a string without the quotes of its repr.
    text = known.get("text")
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        known["text"] = text[1:-1]
    return {"type": "result", **known, "extra": data, "is_main_result": shown.main}


def _translated(event: executions.Event) -> list[dict[str, object]]:
    if isinstance(event, executions.Start):
        return [{"type": "number_of_executions", "execution_count": event.number}]
    if isinstance(event, executions.Display):
        return [_result(event)]
    if isinstance(event, executions.End):
        failures = [{"type": "error", **dict(event.error)}] if event.error else []
        return [*failures, {"type": "end_of_execution"}]
    if isinstance(event, executions.Cut):
        what = f"{event.size} bytes of output" + " and some results" * event.results
        return [
            {"type": "stderr", "text": f"[{what} were left out]\n", "timestamp": time.time_ns()}
        ]
    return [{"type": event.stream, "text": event.text, "timestamp": time.time_ns()}]


async def _lines(box: Sandbox, context: Service, code: Code) -> AsyncGenerator[bytes]:
    """The code is interrupted if its client leaves, as it does at its time-out."""
    contexts, is_running = Contexts(box), False
    try:
        async with contextlib.aclosing(contexts.execute(context, code)) as batches:
            async for events in batches:
                is_running = not isinstance(events[-1], executions.End)
                # The clients know a sandbox that has gone by a stream that is cut off.
                if getattr(events[-1], "end_reason", None) == "crashed" and box.guest.end_reason:
                    raise box.why_ended()
                yield b"".join(line(each) for event in events for each in _translated(event))
    except (GuestError, UnsupportedError) as error:
        if not is_running:
            raise
        yield line({"type": "error", "name": error.code, "value": words_of(error), "traceback": ""})
    finally:
        if is_running:
            with contextlib.suppress(ClocheError):
                await to_its_end(contexts.interrupt(context.name, code.id))


@router.post("/execute")
async def e2b_run_code(request: Request, body: Execute) -> Response:
    if body.context_id and body.language:
        raise InvalidArgumentError("give a context or a language, not both")
    name = body.context_id or _language(body.language or "python")
    box = await own_sandbox(request, AWAITING)
    context = _context(contexts := Contexts(box), name)
    text = await without_types(box, body.code) if _language_of(context) == _TYPED else body.code
    if not isinstance(text, str):
        return Response(line({"type": "error", **dict(text)}), media_type="application/json")
    if body.env_vars:
        await while_connected(request.receive, contexts.create(context))
    code = Code(secrets.token_hex(8), text, env=body.env_vars)
    # With no heartbeat, since the clients' time-out is one for silence.
    return Streamed(_lines(box, context, code), "application/json")


@router.post("/contexts")
async def e2b_create_context(request: Request, body: NewContext) -> Response:
    context = _new(str(uuid.uuid4()), _language(body.language), body.cwd)
    contexts = Contexts(await own_sandbox(request, AWAITING))
    await while_connected(request.receive, contexts.create(context))
    return answer(_described(context))


@router.get("/contexts")
async def e2b_list_contexts(request: Request) -> Response:
    """The oldest first."""
    contexts = Contexts(await sandbox_as_it_is(request, (await own_row(request)).id))
    found = sorted(contexts.by_name().items(), key=lambda each: each[1][0].info().started)
    names = dict.fromkeys([*_ALWAYS_LISTED, *(name for name, _ in found)])
    return answer([_described(_context(contexts, name)) for name in names])


@router.post("/contexts/{context}/restart")
async def e2b_restart_context(request: Request, context: str) -> Response:
    found = _context(contexts := Contexts(await own_sandbox(request, AWAITING)), context)
    await (contexts.restart(context) if context in contexts.by_name() else contexts.create(found))
    return Response(status_code=204)


@router.delete("/contexts/{context}")
async def e2b_delete_context(request: Request, context: str) -> Response:
    _context(contexts := Contexts(await own_sandbox(request)), context)
    await contexts.delete(contexts.by_name().get(context, []))
    return Response(status_code=204)
