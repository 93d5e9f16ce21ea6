"""Routes for the server itself."""

from pathlib import Path
from typing import Annotated, Protocol

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from cloche.api.native.context import caller, plane, streams
from cloche.api.responses import Streamed, answer, lines
from cloche.control.options import SandboxOptions, Strict, SystemText
from cloche.engines.interface import Isolation
from cloche.host.imaging.news import News, news_of
from cloche.version import __version__

router = APIRouter(prefix="/v1", tags=["server"])


class Supervisor(Protocol):
    """The process that the API runs in."""

    pid: int
    in_background: bool

    def stop(self, pause: bool) -> None: ...

    async def open_loopback(self) -> tuple[str, str]:
        """Returns a URL and a key."""


class ServerInfo(BaseModel):
    version: str
    pid: int
    background: bool
    engine: str = Field(description="The default one.")
    isolation: Isolation
    set_up: bool
    default_registry: str | None = Field(description="Null for Docker Hub.")
    pool_size: int
    pool_ready: int = Field(description="In the default engine's pool.")
    pools: dict[str, int] = Field(description="How many are ready, for each engine in use.")
    filling: bool = Field(description="Whether any pool is short, an image's or a template's too.")


class Loopback(BaseModel):
    url: str
    api_key: str


class BackupOptions(Strict):
    folder: SystemText = Field(max_length=4096, description="A new one, on the server's host.")


class Backup(BaseModel):
    unsaved: list[str] = Field(
        description="Running sandboxes that are in it as last saved, if ever."
    )


def _supervisor(request: Request) -> Supervisor:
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
        default_registry=host.library.default_registry,
        pool_size=host.pool_size,
        pool_ready=host.pools.ready_by_engine().get(engine.name, 0),
        pools=host.pools.ready_by_engine(),
        filling=host.pools.is_filling(),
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
    """Fetches the engine and builds or pulls the image, that a create with this body needs."""

    async def job(news: News) -> None:
        await plane(request).set_up(caller(request), options or SandboxOptions(), news)
        await news.tell("ready")

    return Streamed(lines(news_of(job)))


@router.post("/server/stop", status_code=202, response_class=Response)
async def stop_server(
    request: Request,
    pause: Annotated[bool, Query(description="Pause sandboxes until the next server.")] = False,
) -> Response:
    """On the Unix socket only. Sandboxes go on running, unless they are to be paused."""
    _supervisor(request).stop(pause)
    return Response(status_code=202)


@router.post("/server/backup", response_model=Backup)
async def back_up(request: Request, options: BackupOptions) -> Response:
    """On the Unix socket only. Returns when the folder can serve as CLOCHE_HOME."""
    return answer(Backup(unsaved=await plane(request).back_up(Path(options.folder))))


@router.post("/server/loopback", response_model=Loopback)
async def open_loopback(request: Request) -> Response:
    """On the Unix socket only. Serves on a loopback port too, now and after restarts."""
    url, key = await _supervisor(request).open_loopback()
    return answer(Loopback(url=url, api_key=key))
