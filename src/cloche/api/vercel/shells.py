"""The interactive shell: a command with a terminal, for as long as its WebSocket is open."""

import asyncio
import contextlib
from typing import Literal, TypeVar

from fastapi import APIRouter, Request, Response, WebSocket
from pydantic import BaseModel, Field, ValidationError

from cloche.api.native.context import caller, plane
from cloche.api.responses import answer, encode
from cloche.api.vercel import commands, tickets
from cloche.api.vercel.bodies import Body
from cloche.api.vercel.door import door
from cloche.api.vercel.refusals import stopped
from cloche.api.websockets import Socket
from cloche.control.reach import Terminal
from cloche.errors import ClocheError, InvalidArgumentError
from cloche.host.process import Chunk

M = TypeVar("M", bound=BaseModel)
router = APIRouter(prefix="/vercel")
_SESSION = "/v2/sandboxes/sessions/{session}"
_TO_START, _FAILED = 30, 255


class Size(Body):
    """A client with no terminal of its own gives none, or zeros."""

    rows: int | None = Field(None, ge=0, le=10_000)
    cols: int | None = Field(None, ge=0, le=10_000)

    def or_usual(self) -> tuple[int, int]:
        return self.rows or 24, self.cols or 80


class Resize(Size):
    type: Literal["resize"]


class Start(Size, commands.Launch):
    type: Literal["start"]
    env: list[str] = Field([])


@router.get("/health")
async def vercel_get_health() -> Response:
    """Clients ask before they open a shell."""
    return answer({})


@router.post(_SESSION + "/interactive")
async def vercel_open_shell(request: Request, session: str) -> Response:
    own, who = plane(request), caller(request)
    async with door(request).running(who, session):
        base = own.host.config.server.url or str(request.base_url)
    url = (
        f"ws{base.removeprefix('http').rstrip('/')}/vercel{_SESSION.format(session=session)}/shell"
    )
    return answer({"url": url, "token": tickets.issue(own, str(who.credential_id), session)})


def _parsed(kind: type[M], message: str | bytes | dict[str, object]) -> M:
    try:
        if isinstance(message, dict):
            return kind.model_validate(message)
        return kind.model_validate_json(message)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))[:80]
        raise InvalidArgumentError(f"a message is refused: {where} {first['msg']}") from None


async def _start(websocket: WebSocket, socket: Socket, session: str) -> Terminal:
    start = _parsed(Start, await asyncio.wait_for(socket.receive(), _TO_START))
    env = {name: value for name, _, value in (each.partition("=") for each in start.env)}
    launch = start.model_dump(include=set(commands.Launch.model_fields))
    options = _parsed(commands.CommandOptions, launch | {"env": env, "attach_stdin": True})
    own, who = plane(websocket), caller(websocket)
    async with (
        door(websocket).running(who, session) as (named, row),
        own.use(who, row.id) as (_, box),
    ):
        process = await commands.start(named, box, options, pty=start.or_usual())
    websocket.scope["cleanup"].callback(own.reach.hang_up, box, process.id)
    terminal = own.reach.terminal(who, box, process)
    websocket.scope["cleanup"].callback(terminal.close)
    return terminal


async def _show(socket: Socket, terminal: Terminal) -> None:
    async with contextlib.aclosing(terminal.output(0, is_waited_for=True)) as output:
        async for each in output:
            if isinstance(each, Chunk):
                await socket.send(each.data)
    if (info := terminal.process.info()).state != "ended":
        raise stopped()
    await socket.send(encode({"type": "exit", "code": info.exit_code}).decode())


async def _obey(socket: Socket, terminal: Terminal) -> None:
    while True:
        if isinstance(message := await socket.receive(), str):
            await terminal.resize(*_parsed(Resize, message).or_usual())
        elif message:
            await terminal.type(message)


@router.websocket(_SESSION + "/shell")
async def vercel_attach_shell(websocket: WebSocket, session: str, token: str = "") -> None:
    """The dialect has checked the token."""
    async with door(websocket).running(caller(websocket), session):
        pass
    socket = await Socket.accept(websocket)
    with contextlib.suppress(OSError, asyncio.TimeoutError):
        try:
            terminal = await _start(websocket, socket, session)
            await socket.serve(_show(socket, terminal), _obey(socket, terminal))
        except ClocheError as error:
            # The protocol has no message for an error, and the CLI takes a bare close for success.
            await socket.send(f"{error.message}\r\n".encode(errors="replace"))
            await socket.send(encode({"type": "exit", "code": _FAILED}).decode())
    await socket.close()
