"""Routes for snapshots."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from cloche.api.native.context import Cursor, IdempotencyKey, Limit, Page, Reference, caller, plane
from cloche.api.responses import answer
from cloche.control.lifecycle import SnapshotState
from cloche.control.options import Name, Strict

router = APIRouter(prefix="/v1", tags=["snapshots"])


class SnapshotInfo(BaseModel, from_attributes=True):
    id: str
    name: str | None
    state: SnapshotState
    sandbox_id: str
    memory: bool
    engine: str
    image: str
    init: str | None
    nested: bool
    cpus: int
    memory_mib: int
    disk_mib: int
    size_bytes: int
    created: float = Field(description="Seconds since 1970.")


class SnapshotOptions(Strict):
    name: Name | None = None
    memory: bool = Field(True, description="False keeps the files alone.")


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


@router.get("/snapshots", response_model=Page[SnapshotInfo])
async def list_snapshots(request: Request, cursor: Cursor = None, limit: Limit = 200) -> Response:
    """The oldest first."""
    rows, cursor = await plane(request).snapshots.page(caller(request), cursor, limit)
    return answer(
        {"items": [SnapshotInfo.model_validate(row) for row in rows], "next_cursor": cursor}
    )


@router.get("/snapshots/{snapshot}", response_model=SnapshotInfo)
async def get_snapshot(request: Request, snapshot: Reference) -> Response:
    row = await plane(request).snapshots.find(caller(request), snapshot)
    return answer(SnapshotInfo.model_validate(row))


@router.delete("/snapshots/{snapshot}", status_code=204)
async def delete_snapshot(request: Request, snapshot: Reference) -> Response:
    """Sandboxes that were created from it are not harmed."""
    await plane(request).delete_snapshot(caller(request), snapshot)
    return Response(status_code=204)
