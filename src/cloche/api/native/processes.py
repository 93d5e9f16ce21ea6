"""Routes for commands."""

import base64
import contextlib
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, ValidationInfo, field_validator

from cloche.api.native import context
from cloche.api.native.context import (
    Cursor,
    IdempotencyKey,
    Limit,
    Page,
    Reference,
    sandbox_as_it_is,
    sandbox_of,
)
from cloche.api.responses import Streamed, answer, line, while_connected, whole
from cloche.control import ids, paging
from cloche.control.options import Command, Environment, Strict, SystemText
from cloche.errors import ClocheError, GuestError, InvalidArgumentError, SandboxEndedError
from cloche.host.activity import AWAITING, BRIEF
from cloche.host.commands import CommandSpec
from cloche.host.entrypoints import through_entrypoint
from cloche.host.process import Chunk, Cut, Process, ProcessInfo
from cloche.host.sandbox import Sandbox

router = APIRouter(prefix="/v1/sandboxes/{sandbox}", tags=["commands"])

_EVENTS = context.streams(
    "One JSON object to a line, by `type`. `start` and `exit` hold a `process`. `output` holds "
    "`stream`, `offset` and base64 `data`. `cut` holds the `offset` and `size` of output that is "
    "no longer kept. `error` is a problem document. Blank lines keep the connection alive."
)
_AT_ONCE = 64 << 10
_CUT_SHORT_BY = {
    "sandbox_ended": "ended",
    "sandbox_stopped": "was stopped",
    "sandbox_rewound": "was rewound",
    "sandbox_recovered": "came back from a saved state",
}


class TerminalSize(Strict):
    rows: int = Field(24, ge=1, le=10_000)
    cols: int = Field(80, ge=1, le=10_000)


class CommandOptions(Strict):
    entrypoint: bool = Field(False, description="`cmd` is for ENTRYPOINT. Empty, it is the CMD.")
    cmd: Command = Field(description="A shell line, or an argv.")
    cwd: SystemText | None = None
    env: Environment = Field({})
    user: str | None = Field(None, max_length=256)
    stdin: str | bool = Field(False, description="Base64 data, or true to keep it open.")
    timeout: float | None = Field(None, gt=0, allow_inf_nan=False, description="Seconds.")
    pty: TerminalSize | None = None

    @field_validator("cmd")
    @classmethod
    def _not_empty(cls, cmd: str | list[str], info: ValidationInfo) -> str | list[str]:
        if not (info.data.get("entrypoint") or (cmd and cmd[0])):
            raise ValueError("must name a program")
        return cmd

    def spec(self) -> CommandSpec:
        try:
            stdin = (
                self.stdin
                if isinstance(self.stdin, bool)
                else base64.b64decode(self.stdin, validate=True)
            )
        except ValueError:
            raise InvalidArgumentError("stdin is not base64") from None
        size = (self.pty.rows, self.pty.cols) if self.pty else None
        return CommandSpec(self.cmd, self.cwd, self.env, self.user, stdin, self.timeout, size)


class SignalOptions(Strict):
    signal: int = Field(ge=1, le=64)


def _event(item: Chunk | Cut) -> bytes:
    if isinstance(item, Cut):
        return line({"type": "cut", "offset": item.offset, "size": item.size})
    shape = b'{"type":"output","stream":"%s","offset":%d,"data":"%s"}\n'
    return shape % (item.stream.encode(), item.offset, base64.b64encode(item.data))


async def _events(
    box: Sandbox, process: Process, offset: int, follow: bool
) -> AsyncGenerator[bytes]:
    yield line({"type": "start", "process": process.info()})
    was_over = process.finished.is_set()
    async with contextlib.aclosing(process.read(offset, follow)) as batches:
        async for batch in batches:
            yield b"".join(map(_event, batch))
    if not (follow or was_over):
        return
    if process.info().state != "ended":
        raise why_lost(box, process)
    yield line({"type": "exit", "process": process.info()})


def why_lost(box: Sandbox, process: Process) -> ClocheError:
    reason = process.info().end_reason or ""
    if reason == "sandbox_ended" and (box.record.end_reason or box.death):
        return box.why_ended()
    if change := _CUT_SHORT_BY.get(reason):
        message = f"the sandbox {change} while the command ran, so that has no exit code"
        return SandboxEndedError(message, "Run the command again. Its output stays readable.")
    return GuestError("the sandbox lost track of the command, so it has no exit code")


async def _awaited(
    request: Request, reference: str, process_id: str, waits: bool
) -> tuple[Sandbox, Process]:
    """Only waiting for a command that runs needs the guest."""
    box = await sandbox_as_it_is(request, reference)
    if waits and not box.journal.find(process_id).finished.is_set():
        await sandbox_of(request, box.id, AWAITING)
    return box, box.journal.find(process_id)


async def _start(
    request: Request, box: Sandbox, options: CommandOptions, key: str | None, is_followed: bool
) -> Process:
    spec = replace(options.spec(), is_followed=is_followed)
    if options.entrypoint:
        record = context.plane(request).host.shelf.record(box.record.makeup.image)
        spec = through_entrypoint(record.settings, spec)
    return await box.commands.start(ids.process_id(key), spec)


@router.post("/run", response_class=Response, responses=_EVENTS)
async def run_command(
    request: Request,
    sandbox: Reference,
    options: CommandOptions,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Starts a command and streams its output. The command goes on if the client leaves."""
    box = await sandbox_of(request, sandbox, AWAITING)
    with box.activity.used(BRIEF):
        process = await _start(request, box, options, idempotency_key, is_followed=True)
    # Waking the client for the `start` event alone would take a CPU from a short command.
    await process.wait_for_news(0.05)
    events = _events(box, process, 0, True)
    if process.info().state == "ended" and process.log.end < _AT_ONCE:
        return whole([piece async for piece in events])
    return Streamed(events)


@router.post("/processes", status_code=201, response_model=ProcessInfo)
async def start_command(
    request: Request,
    sandbox: Reference,
    options: CommandOptions,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    box = await sandbox_of(request, sandbox)
    process = await _start(request, box, options, idempotency_key, is_followed=False)
    return answer(process.info(), 201)


@router.get("/processes", response_model=Page[ProcessInfo])
async def list_commands(
    request: Request, sandbox: Reference, cursor: Cursor = None, limit: Limit = 200
) -> Response:
    """The oldest first, ended ones too."""
    journal = (await sandbox_as_it_is(request, sandbox)).journal

    def place_of(info: ProcessInfo) -> str:
        return f"{info.started:018.6f}{info.id}"

    infos = sorted((each.info() for each in journal.processes.values()), key=place_of)
    items, last = paging.page_of(infos, place_of, cursor, limit)
    return answer({"items": items, "next_cursor": last})


@router.get("/processes/{process}", response_model=ProcessInfo)
async def get_command(
    request: Request,
    sandbox: Reference,
    process: str,
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait for its end.")] = 0,
) -> Response:
    _, found = await _awaited(request, sandbox, process, wait > 0)
    await found.wait(wait)
    return answer(found.info())


@router.get("/processes/{process}/output", response_class=Response, responses=_EVENTS)
async def read_output(
    request: Request,
    sandbox: Reference,
    process: str,
    offset: Annotated[int, Query(ge=0, description="Counts both streams' bytes together.")] = 0,
    follow: Annotated[bool, Query(description="False stops at what there is now.")] = True,
) -> Response:
    box, found = await _awaited(request, sandbox, process, follow)
    return Streamed(_events(box, found, offset, follow))


@router.post("/processes/{process}/stdin", status_code=204, openapi_extra=context.takes_bytes())
async def write_input(
    request: Request,
    sandbox: Reference,
    process: str,
    close: Annotated[bool, Query(description="Close standard input after this data.")] = False,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    commands = (await sandbox_of(request, sandbox)).commands
    data = await request.body()
    await while_connected(request.receive, commands.write(process, data, idempotency_key, close))
    return Response(status_code=204)


@router.post("/processes/{process}/signal", status_code=204)
async def signal_command(
    request: Request, sandbox: Reference, process: str, options: SignalOptions
) -> Response:
    """Sends a Linux signal to the command's process group."""
    await (await sandbox_of(request, sandbox)).commands.signal(process, options.signal)
    return Response(status_code=204)


@router.post("/processes/{process}/kill", status_code=204)
async def kill_command(request: Request, sandbox: Reference, process: str) -> Response:
    """Kills all that descends from the command, daemons too."""
    await (await sandbox_of(request, sandbox)).commands.kill(process)
    return Response(status_code=204)


@router.post("/processes/{process}/resize", status_code=204)
async def resize_terminal(
    request: Request, sandbox: Reference, process: str, size: TerminalSize
) -> Response:
    await (await sandbox_of(request, sandbox)).commands.resize(process, size.rows, size.cols)
    return Response(status_code=204)
