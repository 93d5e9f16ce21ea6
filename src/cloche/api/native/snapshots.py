"""Routes for snapshots."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from cloche.api.native.context import (
    Cursor,
    IdempotencyKey,
    InRegion,
    Limit,
    Page,
    Reference,
    caller,
    plane,
    streams,
)
from cloche.api.responses import Streamed, answer
from cloche.control.ids import is_id
from cloche.control.lifecycle import SnapshotState
from cloche.control.options import Name, Strict

router = APIRouter(prefix="/v1", tags=["snapshots"])
_BYTES = "application/octet-stream"


class SnapshotInfo(BaseModel, from_attributes=True):
    id: str
    name: str | None
    state: SnapshotState
    sandbox_id: str = Field(description="Empty for one that was imported.")
    automatic: bool
    memory: bool
    engine: str
    image: str
    init: str | None
    nested: bool
    cpus: int
    memory_mib: int
    disk_mib: int
    size_bytes: int = Field(description="With what it shares with other snapshots.")
    added_bytes: int = Field(description="What it added to the store when it was made.")
    region: str | None
    expires_at: float | None
    created: float = Field(description="Seconds since 1970.")


class SnapshotOptions(Strict):
    name: Name | None = None
    memory: bool = Field(True, description="False keeps the files alone.")


class SnapshotImport(SnapshotOptions):
    upload: str = Field(max_length=64, description="From POST /v1/uploads.")


@router.post("/sandboxes/{sandbox}/snapshots", status_code=201, response_model=SnapshotInfo)
async def create_snapshot(
    request: Request,
    sandbox: Reference,
    options: SnapshotOptions | None = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Returns when the snapshot is safe on disk. The sandbox goes on."""
    chosen = options or SnapshotOptions()
    row = await plane(request).snapshot(
        caller(request), sandbox, chosen.name, chosen.memory, idempotency_key
    )
    return answer(SnapshotInfo.model_validate(row), 201)


@router.post("/snapshots/import", status_code=201, response_model=SnapshotInfo)
async def import_snapshot(
    request: Request,
    options: SnapshotImport,
    idempotency_key: IdempotencyKey = None,
    region: InRegion = None,
) -> Response:
    """Of a file from the export route. All of it is checked before any of it is kept."""
    how = (options.upload, options.name, options.memory, idempotency_key, region)
    row = await plane(request).until_closed(plane(request).saving.take_in(caller(request), *how))
    return answer(SnapshotInfo.model_validate(row), 201)


@router.get("/snapshots", response_model=Page[SnapshotInfo])
async def list_snapshots(
    request: Request,
    sandbox: Annotated[str | None, Query(max_length=128, description="An id or a name.")] = None,
    cursor: Cursor = None,
    limit: Limit = 200,
) -> Response:
    """The oldest first. A sandbox that has been deleted is known by its id alone."""
    if sandbox is not None and not is_id(sandbox):
        sandbox = (await plane(request).sandboxes.find(caller(request), sandbox)).id
    rows, cursor = await plane(request).saving.page(caller(request), sandbox, cursor, limit)
    return answer(
        {"items": [SnapshotInfo.model_validate(row) for row in rows], "next_cursor": cursor}
    )


@router.get("/snapshots/{snapshot}", response_model=SnapshotInfo)
async def get_snapshot(request: Request, snapshot: Reference) -> Response:
    row = await plane(request).snapshots.find(caller(request), snapshot)
    return answer(SnapshotInfo.model_validate(row))


@router.get(
    "/snapshots/{snapshot}/export",
    response_class=Response,
    responses=streams("One file, with its image in it.", _BYTES),
)
async def export_snapshot(
    request: Request,
    snapshot: Reference,
    memory: Annotated[bool, Query(description="False gives the files alone.")] = True,
) -> Response:
    row = await plane(request).snapshots.find_made(caller(request), snapshot)
    return Streamed(plane(request).saving.export(row, memory), _BYTES)


@router.delete("/snapshots/{snapshot}", status_code=204)
async def delete_snapshot(request: Request, snapshot: Reference) -> Response:
    """Sandboxes that were created from it are not harmed."""
    await plane(request).delete_snapshot(caller(request), snapshot)
    return Response(status_code=204)
