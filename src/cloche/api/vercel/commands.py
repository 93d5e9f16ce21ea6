"""Routes for commands."""

import base64
import contextlib
import posixpath
from collections.abc import AsyncGenerator
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import Field

from cloche.api.native.context import IdempotencyKey, caller, plane, sandbox_of
from cloche.api.responses import HEARTBEAT, Streamed, answer, encode, while_connected
from cloche.api.vercel import output, systems
from cloche.api.vercel.bodies import Body, Milliseconds
from cloche.api.vercel.door import box_of, door
from cloche.api.vercel.records import Named
from cloche.api.vercel.refusals import Refusal, not_found, stopped
from cloche.control import ids
from cloche.control.options import Environment, SystemText
from cloche.errors import FileError, InvalidArgumentError, PathNotFoundError, WrongStateError
from cloche.host.activity import AWAITING, BRIEF
from cloche.host.commands import CommandSpec, Interrupted
from cloche.host.process import Process
from cloche.host.sandbox import Sandbox

router = APIRouter(prefix="/vercel/v2/sandboxes/sessions/{session}/cmd")


class Launch(Body):
    command: Annotated[SystemText, Field(min_length=1)]
    args: list[SystemText] = Field([])
    cwd: Annotated[SystemText, Field(max_length=4095)] | None = None


class CommandOptions(Launch):
    env: Environment = Field({})
    sudo: bool = False
    wait: bool = False
    logs: bool = False
    attach_stdin: bool = False
    timeout: Milliseconds | None = None


class Signal(Body):
    signal: int = Field(15, ge=1, le=64)


class Input(Body):
    data: str = ""
    offset: int | None = Field(None, ge=0)
    close: bool = False


async def start(
    named: Named,
    box: Sandbox,
    options: CommandOptions,
    key: str | None = None,
    pty: tuple[int, int] | None = None,
) -> Process:
    system = named.system
    cwd = posixpath.normpath(posixpath.join(system.cwd, options.cwd or ""))
    spec = CommandSpec(
        cmd=[options.command, *options.args],
        cwd=cwd,
        env=systems.environment(system, sudo=options.sudo) | named.env | options.env,
        user="root" if options.sudo else system.user,
        stdin=options.attach_stdin,
        timeout=options.timeout and options.timeout / 1000,
        pty=pty,
        notes=output.as_notes(named.session.id, cwd, has_stdin=options.attach_stdin),
    )
    try:
        return await box.commands.start(ids.process_id(key and f"{named.session.id} {key}"), spec)
    except (PathNotFoundError, FileError) as error:
        raise InvalidArgumentError(f"cwd: {error.message}", "Make the folder first.") from None


async def _find(request: Request, session: str, key: str, waits: bool) -> tuple[Sandbox, Process]:
    """Only waiting for a command that runs needs the guest."""
    async with door(request).running(caller(request), session) as (_, row):
        box = plane(request).host.sandbox(row.id)
        process = box.journal.processes.get(key)
        if not process or output.notes_of(process).get("session") != session:
            raise not_found(f"the session has no command {key[:100]!r}")
        if waits and not process.finished.is_set():
            await sandbox_of(request, row.id, AWAITING)
        return box, box.journal.find(key)


@router.post("")
async def vercel_run_command(
    request: Request,
    session: str,
    options: CommandOptions,
    wait: bool = False,
    logs: bool = False,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """The command goes on if the client leaves."""
    wait, logs = wait or options.wait, logs or options.logs
    if logs and not wait:
        raise InvalidArgumentError("logs can only be streamed if `wait` is true")
    named, box = await box_of(request, session, AWAITING)
    with box.activity.used(BRIEF):
        process = await start(named, box, options, idempotency_key)
    if not wait:
        return answer({"command": output.command(process, as_begun=True)})
    if not options.attach_stdin:
        # Waking the client for the first line alone would take a CPU from a short command.
        await process.wait_for_news(0.05)
    return Streamed(output.events(process, with_logs=logs, framed=True))


@router.get("")
async def vercel_list_commands(request: Request, session: str) -> Response:
    async with door(request).running(caller(request), session) as (_, row):
        everything = plane(request).host.sandbox(row.id).journal.processes.values()
    own = (each for each in everything if output.notes_of(each).get("session") == session)
    return answer({"commands": [*map(output.command, own)]})


def _as_it_ended(process: Process) -> dict[str, object]:
    if process.info().state == "lost":
        raise stopped()
    return {"command": output.command(process)}


@router.get("/{command}")
async def vercel_get_command(
    request: Request, session: str, command: str, wait: bool = False
) -> Response:
    _, process = await _find(request, session, command, wait)
    if wait and not process.finished.is_set():
        await while_connected(request.receive, process.wait(4 * HEARTBEAT))
    if not wait or process.finished.is_set():
        return answer(_as_it_ended(process))

    async def padded() -> AsyncGenerator[bytes]:
        """Clients and proxies give up on an answer that stays silent."""
        while not process.finished.is_set():
            yield b" "
            await process.wait(HEARTBEAT)
        yield encode(_as_it_ended(process))

    return Streamed(padded(), "application/json")


@router.get("/{command}/logs")
async def vercel_read_logs(request: Request, session: str, command: str) -> Response:
    _, process = await _find(request, session, command, True)
    return Streamed(output.events(process, with_logs=True, framed=False))


@router.post("/{command}/kill")
async def vercel_kill_command(
    request: Request, session: str, command: str, options: Signal
) -> Response:
    box, process = await _find(request, session, command, True)
    if not process.finished.is_set():
        await box.commands.signal(process.id, options.signal)
    return answer({"command": output.command(process)})


@router.post("/{command}/stdin")
async def vercel_write_input(
    request: Request, session: str, command: str, given: Input
) -> Response:
    """A retry has the same offset, and what has been written is skipped."""
    try:
        data = base64.b64decode(given.data, validate=True)
    except ValueError:
        raise InvalidArgumentError("data is not base64") from None
    box, process = await _find(request, session, command, True)
    writing = plane(request).reach.tasks.finish(_write(box, process, data, given))
    written = await while_connected(request.receive, writing)
    return answer({"command": output.command(process), "bytesWritten": written})


async def _write(box: Sandbox, process: Process, data: bytes, given: Input) -> int:
    """It goes on if its client leaves, so that the count is right for the retry."""
    unavailable = Refusal(400, "command_stdin_unavailable", "the command's input is not open")
    async with process.writing:
        notes = output.notes_of(process)
        written: int = notes["written"]
        if (offset := written if given.offset is None else given.offset) > written:
            raise InvalidArgumentError(f"the offset {offset} is past the {written} bytes written")
        data = data[written - offset :]
        is_repeat = bool(given.data and not data) and not (given.close and notes["is_open"])
        if is_repeat:
            return written
        if process.finished.is_set():
            raise not_found("the command has ended")
        if not notes["is_open"]:
            raise unavailable
        if data or given.close:
            try:
                await box.commands.write(process.id, data, f"{written}+{len(data)}", given.close)
            except Interrupted:
                raise
            except WrongStateError:
                notes["is_open"] = False
                raise unavailable from None
            notes |= {"written": (written := written + len(data)), "is_open": not given.close}
            with contextlib.suppress(OSError):
                process.save()
        return written
