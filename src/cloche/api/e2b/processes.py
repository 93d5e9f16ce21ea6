"""The service `process.Process`: commands and terminals, which go by their pid in the sandbox."""

from __future__ import annotations

import base64
import contextlib
import signal
from collections.abc import AsyncGenerator
from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from cloche.api.e2b import INSIDE, connect
from cloche.api.e2b.connect import Bytes, Message
from cloche.api.e2b.context import own_sandbox, user_of
from cloche.api.e2b.extras import until_paused
from cloche.api.e2b.refusals import Verbatim
from cloche.api.native.processes import why_lost
from cloche.api.responses import answer, while_connected
from cloche.control import ids
from cloche.control.options import Environment, SystemText
from cloche.errors import (
    InvalidArgumentError,
    PathNotFoundError,
    ProcessNotFoundError,
    SandboxEndedError,
)
from cloche.host.activity import AWAITING, BRIEF
from cloche.host.commands import CommandSpec
from cloche.host.process import Chunk, Process, ProcessInfo
from cloche.host.sandbox import Sandbox

router = APIRouter(prefix=f"{INSIDE}/process.Process")
_NOTES, _MOST_NOTED = "e2b.1", 4096
_KEEPALIVE: object = {"event": {"keepalive": {}}}


class Config(Message):
    cmd: SystemText = Field(min_length=1)
    args: list[SystemText] = []
    envs: Environment = {}
    cwd: SystemText | None = None


class Size(Message):
    cols: int = Field(0, ge=0, le=10_000)
    rows: int = Field(0, ge=0, le=10_000)


class Pty(Message):
    size: Size = Size()


class Start(Message):
    process: Config
    pty: Pty | None = None
    tag: str | None = Field(None, max_length=1024)
    stdin: bool = True


class Selector(Message):
    pid: int | None = None
    tag: str | None = None


class Selected(Message):
    process: Selector


class Update(Selected):
    pty: Pty | None = None


class Input(Message):
    stdin: Bytes | None = None
    pty: Bytes | None = None


class SendInput(Selected):
    input: Input


class Data(Message):
    input: Input


class StreamedInput(Message):
    start: Selected | None = None
    data: Data | None = None
    keepalive: Message | None = None


class SendSignal(Selected):
    signal: Literal["SIGNAL_SIGTERM", "SIGNAL_SIGKILL", 15, 9]


def _notes(asked: Start) -> dict[str, object]:
    """For a list. Records are held in memory, so one has its variables only if they are few."""
    config = asked.process
    envs = config.envs if len(repr(config.envs)) <= _MOST_NOTED else {}
    return {
        _NOTES: {"tag": asked.tag, "cwd": config.cwd and config.cwd[:_MOST_NOTED], "envs": envs}
    }


def _running(box: Sandbox) -> list[Process]:
    return [each for each in box.journal.running() if each.info().pid and not each.service]


def _find(box: Sandbox, wanted: Selector) -> Process:
    for each in _running(box):
        tag = each.notes.get(_NOTES, {}).get("tag")
        if wanted.pid == each.info().pid or (tag is not None and wanted.tag == tag):
            return each
    which = f"pid {wanted.pid}" if wanted.tag is None else f"tag {wanted.tag[:100]}"
    raise ProcessNotFoundError(f"process with {which} not found")


def _end(info: ProcessInfo) -> dict[str, object]:
    """In Go's words, which E2B's users see and match."""
    if info.signal:
        status = f"signal: {(signal.strsignal(info.signal) or str(info.signal)).lower()}"
        return {"exitCode": -1, "exited": False, "status": status, "error": status}
    status = f"exit status {info.exit_code}"
    failure = {"error": status} if info.exit_code else {}
    return {"exitCode": info.exit_code, "exited": True, "status": status, **failure}


async def _events(box: Sandbox, process: Process, offset: int) -> AsyncGenerator[list[object]]:
    yield [{"event": {"start": {"pid": process.info().pid}}}]
    is_pty = process.info().pty
    async with contextlib.aclosing(process.read(offset, True)) as batches:
        async for batch in batches:
            chunks = [each for each in batch if isinstance(each, Chunk)]
            data = [{"pty" if is_pty else it.stream: _text(it.data)} for it in chunks]
            yield [{"event": {"data": each}} for each in data]
    if (info := process.info()).state != "ended":
        raise SandboxEndedError(why_lost(box, process).message)
    if info.end_reason == "timeout":
        raise Verbatim(504, "the command was killed at its time-out")
    yield [{"event": {"end": _end(info)}}]


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


@router.post("/Start")
async def e2b_start_command(request: Request) -> Response:
    """As in E2B, the call's time limit is the command's too, even if its client has left."""
    asked = await connect.message(request, Start)
    box, config = await own_sandbox(request, AWAITING), asked.process
    spec = CommandSpec(
        [config.cmd, *config.args],
        config.cwd,
        {"E2B_SANDBOX": "true", "E2B_SANDBOX_ID": box.id} | config.envs,
        user_of(request),
        asked.stdin,
        connect.time_limit(request),
        (asked.pty.size.rows, asked.pty.size.cols) if asked.pty else None,
        notes=_notes(asked),
        spares_children=True,
    )
    try:
        with box.activity.used(BRIEF):
            process = await box.commands.start(ids.process_id(None), spec)
    except PathNotFoundError as error:
        raise InvalidArgumentError(error.message) from None
    return connect.streamed(until_paused(box, _events(box, process, 0)), _KEEPALIVE)


@router.post("/Connect")
async def e2b_follow_command(request: Request) -> Response:
    """From now on: what it wrote before is not sent."""
    asked = await connect.message(request, Selected)
    process = _find(box := await own_sandbox(request, AWAITING), asked.process)
    return connect.streamed(until_paused(box, _events(box, process, process.log.end)), _KEEPALIVE)


@router.post("/List")
async def e2b_list_commands(request: Request) -> Response:
    def described(process: Process) -> dict[str, object]:
        cmd, notes = process.info().cmd, process.notes.get(_NOTES, {})
        program, *args = ["/bin/bash", "-c", cmd] if isinstance(cmd, str) else cmd
        config = {"cmd": program, "args": args, "envs": notes.get("envs"), "cwd": notes.get("cwd")}
        return {"config": config, "tag": notes.get("tag")}

    running = _running(await own_sandbox(request))
    return answer({"processes": [{"pid": it.info().pid, **described(it)} for it in running]})


async def _write(box: Sandbox, process: Process, given: Input) -> None:
    if (data := given.pty if process.info().pty else given.stdin) is None:
        kind = "a terminal: use pty.send_stdin" if process.info().pty else "no terminal"
        raise InvalidArgumentError(f"the command has {kind}")
    await box.commands.write(process.id, data, None, False)


@router.post("/SendInput")
async def e2b_write_input(request: Request) -> Response:
    asked, box = await connect.message(request, SendInput), await own_sandbox(request)
    await while_connected(request.receive, _write(box, _find(box, asked.process), asked.input))
    return answer({})


@router.post("/StreamInput")
async def e2b_stream_input(request: Request) -> Response:
    box, process = await own_sandbox(request, AWAITING), None
    async for each in connect.messages(request, StreamedInput):
        if each.start:
            process = _find(box, each.start.process)
        elif each.data and not process:
            raise InvalidArgumentError("the stream must name a process before its data")
        elif each.data and process:
            await _write(box, process, each.data.input)
    return connect.single({})


@router.post("/CloseStdin")
async def e2b_close_input(request: Request) -> Response:
    asked, box = await connect.message(request, Selected), await own_sandbox(request)
    if (process := _find(box, asked.process)).info().pty:
        raise InvalidArgumentError("a terminal's input can't be closed", "Send it Ctrl-D.")
    await box.commands.write(process.id, b"", None, True)
    return answer({})


@router.post("/SendSignal")
async def e2b_signal_command(request: Request) -> Response:
    asked, box = await connect.message(request, SendSignal), await own_sandbox(request)
    kills, process = asked.signal in ("SIGNAL_SIGKILL", 9), _find(box, asked.process)
    await box.commands.signal(process.id, signal.SIGKILL if kills else signal.SIGTERM)
    # So that the next call finds it gone.
    await process.wait(2 if kills else 0)
    return answer({})


@router.post("/Update")
async def e2b_resize_terminal(request: Request) -> Response:
    asked, box = await connect.message(request, Update), await own_sandbox(request)
    process = _find(box, asked.process)
    if asked.pty:
        await box.commands.resize(process.id, asked.pty.size.rows, asked.pty.size.cols)
    return answer({})
