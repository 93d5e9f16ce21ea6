"""A volume's content. The host opens none of it: a sandbox does."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Annotated
from weakref import WeakValueDictionary

from fastapi import APIRouter, Query, Request, Response
from pydantic import AfterValidator, Field

from cloche.api.e2b import API, extras
from cloche.api.e2b.context import Body, moment
from cloche.api.e2b.files import MOST_LISTED, readable
from cloche.api.native.context import caller, checked_path, plane
from cloche.api.responses import Streamed, answer
from cloche.control.access import Caller
from cloche.control.lifecycle_options import CopyOptions, MountOptions
from cloche.control.options import SandboxOptions
from cloche.control.plane import ControlPlane
from cloche.control.store import Row
from cloche.errors import InUseError, LimitError, NameTakenError, PathNotFoundError
from cloche.host.activity import AWAITING
from cloche.host.volume_files import OwnedEntry, VolumeFiles, plain

router = APIRouter(prefix=f"{API}/volumecontent/{{volume}}")
_TOP, _MOST_IDS = "/volume", 2**32 - 2
Path = Annotated[str, AfterValidator(checked_path)]
Id = Annotated[int | None, Query(ge=0, le=_MOST_IDS)]
Mode = Annotated[int | None, Query(ge=0, le=0o7777)]


class Rights(Body):
    uid: int | None = Field(None, ge=0, le=_MOST_IDS)
    gid: int | None = Field(None, ge=0, le=_MOST_IDS)
    mode: int | None = Field(None, ge=0, le=0o7777)


class Visits:
    """A volume's writer serves, if it has one. Otherwise a sandbox is borrowed for the call."""

    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def files(self, who: Caller, volume: str, writes: bool) -> AsyncIterator[VolumeFiles]:
        row = await self._plane.volumes.registry.find_made(who, volume)
        async with contextlib.AsyncExitStack() as turn:
            await turn.enter_async_context(self._locks.setdefault(row.id, asyncio.Lock()))
            if mount := await self._running_writer(who, row, writes):
                await turn.aclose()
                async with self._plane.use(who, mount.sandbox_id, AWAITING) as (_, box):
                    yield VolumeFiles(box.guest.channel, mount.path)
            else:
                async with self._borrowed(who, row, writes) as files:
                    if not writes:
                        await turn.aclose()
                    yield files

    async def _running_writer(self, who: Caller, volume: Row, writes: bool) -> Row | None:
        """Its attachment."""
        held = (await self._plane.volumes.holders([volume.id]))[volume.id]
        for mount in (each for each in held if not each.read_only):
            writer = await self._plane.sandboxes.find_made(who, mount.sandbox_id)
            if not (extras.is_paused(writer) or writer.state == "failed"):
                return mount
            if writes:
                message = f"the volume {volume.name!r} is mounted in {writer.id}, which is at rest"
                raise InUseError(message, "Resume that sandbox, or kill it.")
        return None

    @contextlib.asynccontextmanager
    async def _borrowed(self, who: Caller, volume: Row, writes: bool) -> AsyncIterator[VolumeFiles]:
        how = (MountOptions if writes else CopyOptions)(volume=volume.id, read_only=not writes)
        tags = {"cloche.volume": volume.name}
        options = SandboxOptions(network="none", tags=tags, volumes={_TOP: how})
        async with self._plane.borrow(who, options, None) as (own, box):
            yield VolumeFiles(box.guest.channel, _TOP)
            await self._plane.states.sync_volumes(own.id)


def _files(
    request: Request, volume: str, writes: bool = False
) -> contextlib.AbstractAsyncContextManager[VolumeFiles]:
    visits: Visits = request.app.state.e2b_volumes
    return visits.files(caller(request), volume, writes)


def _described(entry: OwnedEntry) -> dict[str, object]:
    times = {"atime": entry.accessed, "mtime": entry.modified, "ctime": entry.changed}
    return {
        "name": readable(entry.name),
        "path": readable(entry.path),
        "type": "unknown" if entry.kind == "other" else entry.kind,
        **entry.model_dump(include={"size", "mode", "uid", "gid"}),
        **{name: moment(time) for name, time in times.items()},
        **({"target": readable(entry.target)} if entry.target else {}),
    }


async def _check_is_new(files: VolumeFiles, path: str) -> None:
    await files.entry("stat", plain(f"{path}/.."))
    with contextlib.suppress(PathNotFoundError):
        await files.entry("stat", path)
        raise NameTakenError(f"{path!r} exists already", "Give force.")


@router.get("/file")
async def e2b_read_volume_file(request: Request, volume: str, path: Path) -> Response:
    files = await request.scope["cleanup"].enter_async_context(_files(request, volume))
    return Streamed(files.read(path), "application/octet-stream")


@router.put("/file")
async def e2b_write_volume_file(
    request: Request,
    volume: str,
    path: Path,
    uid: Id = None,
    gid: Id = None,
    mode: Mode = None,
    force: bool = True,
) -> Response:
    await plane(request).oversight.quotas.check_storage(caller(request))
    async with _files(request, volume, writes=True) as files:
        if not force:
            await _check_is_new(files, path)
        entry = await files.write(path, request.stream(), uid=uid, gid=gid, mode=mode)
    return answer(_described(entry), 201)


@router.post("/dir")
async def e2b_make_volume_folder(
    request: Request,
    volume: str,
    path: Path,
    uid: Id = None,
    gid: Id = None,
    mode: Mode = None,
    force: bool = False,
) -> Response:
    async with _files(request, volume, writes=True) as files:
        if not force:
            await _check_is_new(files, path)
        entry = await files.entry("mkdir", path, uid=uid, gid=gid, mode=mode)
    return answer(_described(entry), 201)


async def _walk(files: VolumeFiles, path: str, depth: int) -> AsyncGenerator[OwnedEntry]:
    async for entry in files.list(path):
        yield entry
        if entry.kind == "directory" and depth > 1:
            async for below in _walk(files, entry.path, depth - 1):
                yield below


@router.get("/dir")
async def e2b_list_volume_folder(
    request: Request, volume: str, path: Path, depth: Annotated[int, Query(ge=1, le=100)] = 1
) -> Response:
    found: list[object] = []
    async with _files(request, volume) as files:
        async for entry in _walk(files, path, depth):
            if len(found) == MOST_LISTED:
                raise LimitError(f"a list has {MOST_LISTED} entries at most", "Lower the depth.")
            found.append(_described(entry))
    return answer(found)


@router.get("/path")
async def e2b_stat_volume_path(request: Request, volume: str, path: Path) -> Response:
    async with _files(request, volume) as files:
        return answer(_described(await files.entry("stat", path)))


@router.patch("/path")
async def e2b_change_volume_path(
    request: Request, volume: str, path: Path, body: Rights
) -> Response:
    async with _files(request, volume, writes=True) as files:
        return answer(_described(await files.entry("change", path, **dict(body))))


@router.delete("/path")
async def e2b_remove_volume_path(request: Request, volume: str, path: Path) -> Response:
    async with _files(request, volume, writes=True) as files:
        await files.remove(path)
    return Response(status_code=204)
