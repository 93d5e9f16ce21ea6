"""Routes for drives, which are the team's volumes. Clients have them at two paths."""

import contextlib
import math
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, ValidationError

from cloche.api.native.context import caller, plane
from cloche.api.native.volumes import VolumeOptions
from cloche.api.responses import answer
from cloche.api.vercel import paging, views
from cloche.api.vercel.bodies import DEFAULT_PROJECT, REGION, Body, Project
from cloche.api.vercel.door import door
from cloche.api.vercel.options import check_region
from cloche.api.vercel.paging import Cursor, Limit, NamePrefix, ProjectId, SortOrder
from cloche.api.vercel.records import DRIVES
from cloche.api.vercel.refusals import Refusal
from cloche.control.store import Row
from cloche.errors import InvalidArgumentError, NameTakenError

router = APIRouter(prefix="/vercel")
_AT_ONCE = 500
_NEW, _OLD = "/v1/drives", "/v2/sandboxes/drives"
_SMALLEST_MIB = 16


class DriveOptions(Body):
    project_id: Project = DEFAULT_PROJECT
    max_size_bytes: int | None = Field(None, ge=1, le=2**60)
    region: str | None = None


class ForkOptions(Body):
    name: str


def _checked(name: str) -> str:
    try:
        return VolumeOptions(name=name).name
    except ValidationError:
        raise InvalidArgumentError(
            "a drive's name is up to 63 letters, digits, '.', '_' and '-', and begins with a "
            "letter or digit"
        ) from None


def _mib(size: int) -> int:
    return max(math.ceil(size / 2**20), _SMALLEST_MIB)


async def _views(request: Request, project: str | None, *rows: Row) -> list[views.View]:
    own, who, ids, found = door(request), caller(request), [row.id for row in rows], []
    holders = await own.plane.volumes.holders(ids)
    annexes = await own.plane.annexes.get_all(who, DRIVES, ids)
    records = await own.plane.depot.volume_records(ids)
    for row in rows:
        writer = next((it.sandbox_id for it in holders[row.id] if not it.read_only), None)
        named = next(iter(await own.names.all(who, sandbox_id=writer)), None) if writer else None
        annex, kept = annexes.get(row.id, {}), records.get(row.id)
        is_as_asked = (size := annex.get("size")) and _mib(size) == row.size_mib
        view = views.present(
            id=row.id,
            name=row.name,
            projectId=project or DEFAULT_PROJECT,
            region=REGION,
            maxSizeBytes=size if is_as_asked else row.size_mib << 20,
            parentDriveId=annex.get("parent"),
            rootDriveId=annex.get("root"),
            currentSessionId=named and named.session.id,
            currentSandboxName=named and named.name,
            createdAt=int(row.created * 1000),
            updatedAt=int((kept.updated if kept else row.created) * 1000),
        )
        found.append(view)
    return found


async def _find(request: Request, reference: str) -> Row:
    return await plane(request).volumes.registry.find_made(caller(request), reference)


@router.get(_NEW)
@router.get(_OLD)
async def vercel_list_drives(
    request: Request,
    project: ProjectId = None,
    prefix: NamePrefix = "",
    by: Annotated[Literal["createdAt", "updatedAt", "name"], Query(alias="sortBy")] = "createdAt",
    order: SortOrder = "desc",
    cursor: Cursor = None,
    limit: Limit = paging.USUAL_LIMIT,
) -> Response:
    rows, found = await plane(request).volumes.registry.all(caller(request)), []
    fitting = [row for row in rows if row.name.startswith(prefix) and row.state == "ready"]
    for start in range(0, len(fitting), _AT_ONCE):
        found += await _views(request, project, *fitting[start : start + _AT_ONCE])
    return paging.page("drives", found, by, order, cursor, limit)


@router.get(_NEW + "/{drive}")
@router.get(_OLD + "/{drive}")
async def vercel_get_drive(request: Request, drive: str, project: ProjectId = None) -> Response:
    return answer({"drive": (await _views(request, project, await _find(request, drive)))[0]})


@router.post(_NEW + "/{drive}")
@router.post(_OLD + "/{drive}")
async def vercel_get_or_create_drive(
    request: Request, drive: str, options: DriveOptions
) -> Response:
    check_region(options.region)
    own, who, size, status = plane(request), caller(request), options.max_size_bytes, 200
    with contextlib.suppress(NameTakenError):
        row = await own.volumes.create(who, _checked(drive), size and _mib(size), None)
        await own.annexes.put(who, DRIVES, row.id, {"size": size}, volume_id=row.id)
        status = 201
    view = (await _views(request, options.project_id, await _find(request, drive)))[0]
    if size and _mib(size) != _mib(view["maxSizeBytes"]):
        raise Refusal(409, "conflict", f"the drive {drive!r} exists, with another maxSizeBytes")
    return answer({"drive": view}, status)


@router.post(_NEW + "/{drive}/fork")
@router.post(_OLD + "/{drive}/fork")
async def vercel_fork_drive(
    request: Request, drive: str, options: ForkOptions, project: ProjectId = None
) -> Response:
    """Of what its last writer left in it."""
    own, who, source = plane(request), caller(request), await _find(request, drive)
    annex = await own.annexes.get(who, DRIVES, source.id) or {}
    try:
        row = await own.volumes.copy(who, source, _checked(options.name))
    except NameTakenError:
        raise Refusal(409, "conflict", f"the drive {options.name!r} already exists") from None
    annex |= {"parent": source.id, "root": annex.get("root", source.id)}
    await own.annexes.put(who, DRIVES, row.id, annex, volume_id=row.id)
    return answer({"drive": (await _views(request, project, row))[0]}, 201)


@router.delete(_NEW + "/{drive}")
@router.delete(_OLD + "/{drive}")
async def vercel_delete_drive(request: Request, drive: str, project: ProjectId = None) -> Response:
    view = (await _views(request, project, await _find(request, drive)))[0]
    await plane(request).volumes.delete(caller(request), view["id"])
    return answer({"drive": view})
