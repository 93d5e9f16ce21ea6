"""Routes for the server itself."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Protocol

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from cloche.api.native.context import caller, plane, streams
from cloche.api.responses import Streamed, answer, line
from cloche.control.options import SandboxOptions
from cloche.engines.interface import Isolation
from cloche.errors import AuthenticationError
from cloche.version import __version__

router = APIRouter(prefix="/v1", tags=["server"])


class Supervisor(Protocol):
    """The process that the API runs in."""

    pid: int
    in_background: bool

    def stop(self) -> None: ...

    async def open_loopback(self) -> tuple[str, str]:
        """Returns a URL and a key."""


class ServerInfo(BaseModel):
    version: str
    pid: int
    background: bool
    engine: str = Field(description="The default one.")
    isolation: Isolation
    set_up: bool
    pool_size: int
    pool_ready: int = Field(description="In the default engine's pool.")
    pools: dict[str, int] = Field(description="How many are ready, for each engine in use.")


class Loopback(BaseModel):
    url: str
    api_key: str


def _supervisor(request: Request) -> Supervisor:
    if not caller(request).is_operator:
        raise AuthenticationError(
            "only the server's own user may do this", "Unset CLOCHE_URL, on the server's machine."
        )
    found: Supervisor = request.app.state.supervisor
    return found


@router.get("/server", response_model=ServerInfo)
async def get_server(request: Request) -> Response:
    host, process = plane(request).host, request.app.state.supervisor
    engine = host.roster.choose()
    info = ServerInfo(
        version=__version__,
        pid=process.pid,
        background=process.in_background,
        engine=engine.name,
        isolation=engine.isolation,
        set_up=host.is_set_up(),
        pool_size=host.pool_size,
        pool_ready=host.pooled().get(engine.name, 0),
        pools=host.pooled(),
    )
    return answer(info)


@router.post(
    "/setup",
    response_class=Response,
    responses=streams(
        "One JSON object to a line, by `type`. `progress` holds a `step`, and `done` from 0 to 1 "
        "or null. The last is `ready`, or `error`, which is a problem document."
    ),
)
async def set_up(request: Request, options: SandboxOptions | None = None) -> Response:
    """Fetches the engine and builds the image that a create with this body needs, if need be."""

    async def lines() -> AsyncGenerator[bytes]:
        steps = plane(request).set_up(caller(request), options or SandboxOptions())
        async with contextlib.aclosing(steps):
            async for step in steps:
                yield line({"type": "progress", **step.model_dump()})
        yield line({"type": "ready"})

    return Streamed(lines())


@router.post("/server/stop", status_code=202, response_class=Response)
async def stop_server(request: Request) -> Response:
    """On the Unix socket only. Sandboxes go on running."""
    _supervisor(request).stop()
    return Response(status_code=202)


@router.post("/server/loopback", response_model=Loopback)
async def open_loopback(request: Request) -> Response:
    """On the Unix socket only. Serves on a loopback port too, now and after restarts."""
    url, key = await _supervisor(request).open_loopback()
    return answer(Loopback(url=url, api_key=key))
