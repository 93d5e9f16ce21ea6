"""Routes for volumes."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from cloche.api.native.context import Cursor, IdempotencyKey, Limit, Page, Reference, caller, plane
from cloche.api.responses import answer
from cloche.control.options import Name, Region, Strict
from cloche.control.store import Row

router = APIRouter(prefix="/v1/volumes", tags=["volumes"])


class VolumeInfo(BaseModel):
    id: str
    name: str
    size_mib: int = Field(description="The most that it can hold.")
    stored_bytes: int = Field(description="On the host, as its writer last saved it.")
    writer: str | None = Field(description="A sandbox's id.")
    readers: list[str]
    region: str | None
    created: float = Field(description="Seconds since 1970.")
    updated: float | None = Field(description="When it was last saved with a change.")


class VolumeOptions(Strict):
    name: Name
    size_mib: int | None = Field(None, ge=16, description="The default is 10240.")
    region: Region = None


class VolumeChanges(Strict):
    size_mib: int = Field(ge=16)


async def _infos(request: Request, *rows: Row) -> list[VolumeInfo]:
    holders = await plane(request).volumes.holders(ids := [row.id for row in rows])
    records = await plane(request).depot.volume_records(ids)

    def info(row: Row) -> VolumeInfo:
        held, kept = holders[row.id], records.get(row.id)
        return VolumeInfo(
            id=row.id,
            name=row.name,
            size_mib=row.size_mib,
            stored_bytes=kept.stored_bytes if kept else 0,
            writer=next((each.sandbox_id for each in held if not each.read_only), None),
            readers=sorted({each.sandbox_id for each in held if each.read_only}),
            region=row.region,
            created=row.created,
            updated=kept.updated if kept else None,
        )

    return [info(row) for row in rows]


@router.post("", status_code=201, response_model=VolumeInfo)
async def create_volume(
    request: Request, options: VolumeOptions, idempotency_key: IdempotencyKey = None
) -> Response:
    volumes = plane(request).volumes
    row = await volumes.create(
        caller(request), options.name, options.size_mib, idempotency_key, options.region
    )
    return answer((await _infos(request, row))[0], 201)


@router.get("", response_model=Page[VolumeInfo])
async def list_volumes(request: Request, cursor: Cursor = None, limit: Limit = 200) -> Response:
    """The oldest first."""
    rows, cursor = await plane(request).volumes.registry.page(caller(request), cursor, limit)
    return answer({"items": await _infos(request, *rows), "next_cursor": cursor})


@router.get("/{volume}", response_model=VolumeInfo)
async def get_volume(request: Request, volume: Reference) -> Response:
    row = await plane(request).volumes.registry.find(caller(request), volume)
    return answer((await _infos(request, row))[0])


@router.patch("/{volume}", response_model=VolumeInfo)
async def resize_volume(request: Request, volume: Reference, changes: VolumeChanges) -> Response:
    """Refused while a sandbox has it."""
    row = await plane(request).volumes.resize(caller(request), volume, changes.size_mib)
    return answer((await _infos(request, row))[0])


@router.delete("/{volume}", status_code=204)
async def delete_volume(request: Request, volume: Reference) -> Response:
    """Refused while a sandbox has it. Snapshots keep their own copies."""
    await plane(request).volumes.delete(caller(request), volume)
    return Response(status_code=204)
