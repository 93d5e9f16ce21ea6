"""A command's terminal over a WebSocket. docs/terminals.md has the messages."""

import contextlib
from typing import Annotated, Literal

from fastapi import APIRouter, Query, WebSocket
from pydantic import ValidationError

from cloche.api.native.context import Reference, caller, plane, sandbox_as_it_is
from cloche.api.native.processes import TerminalSize, why_lost
from cloche.api.responses import encode, problem_of
from cloche.api.websockets import Socket
from cloche.control.reach import Terminal
from cloche.errors import ClocheError, InvalidArgumentError
from cloche.host.process import Cut
from cloche.host.sandbox import Sandbox

router = APIRouter(prefix="/v1/sandboxes/{sandbox}")
SCROLLBACK = 256 << 10


class Resize(TerminalSize):
    type: Literal["resize"]


async def _say(socket: Socket, kind: str, **fields: object) -> None:
    await socket.send(encode({"type": kind, **fields}).decode())


async def _show(socket: Socket, box: Sandbox, terminal: Terminal, offset: int) -> None:
    process = terminal.process
    await _say(socket, "start", process=process.info(), offset=offset)
    async with contextlib.aclosing(terminal.output(offset, is_waited_for=False)) as output:
        async for each in output:
            if isinstance(each, Cut):
                await _say(socket, "cut", offset=each.offset, size=each.size)
            else:
                await socket.send(each.data)
    if process.info().state != "ended":
        raise why_lost(box, process)
    await _say(socket, "exit", process=process.info())


async def _obey(socket: Socket, terminal: Terminal, read_only: bool) -> None:
    while True:
        message = await socket.receive()
        if read_only or not message:
            continue
        if isinstance(message, bytes):
            await terminal.type(message)
            continue
        try:
            size = Resize.model_validate_json(message)
        except ValidationError:
            raise InvalidArgumentError(
                'a text message must be {"type": "resize", "rows": 1-10000, "cols": 1-10000}',
                "Send what is typed in binary messages.",
            ) from None
        await terminal.resize(size.rows, size.cols)


@router.websocket("/processes/{process}/terminal")
async def attach_terminal(
    websocket: WebSocket,
    sandbox: Reference,
    process: str,
    offset: Annotated[int | None, Query(ge=0)] = None,
    scrollback: Annotated[int, Query(ge=0)] = SCROLLBACK,
    read_only: bool = False,
) -> None:
    if not read_only:
        caller(websocket).require("commands:write")
    box = await sandbox_as_it_is(websocket, sandbox)
    if (found := box.journal.find(process)).info().pty and not found.finished.is_set():
        await plane(websocket).states.awake(box.id)
    terminal = plane(websocket).reach.terminal(caller(websocket), box, box.journal.find(process))
    websocket.scope["cleanup"].callback(terminal.close)
    end = terminal.process.log.end
    start = max(end - scrollback, 0) if offset is None else min(offset, end)
    socket = await Socket.accept(websocket)
    with contextlib.suppress(OSError):
        try:
            await socket.serve(
                _show(socket, box, terminal, start), _obey(socket, terminal, read_only)
            )
        except ClocheError as error:
            await _say(socket, "error", **problem_of(error))
    await socket.close()
