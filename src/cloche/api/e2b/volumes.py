"""Volumes, which are Cloche's own."""

from __future__ import annotations

from fastapi import APIRouter, Request, Response

from cloche.api.e2b import API
from cloche.api.e2b.context import Body, narrow_token
from cloche.api.native.context import IdempotencyKey, caller, plane
from cloche.api.responses import answer
from cloche.control.options import Name
from cloche.control.store import Row
from cloche.errors import VolumeNotFoundError

router = APIRouter(prefix=f"{API}/volumes")


class NewVolume(Body):
    name: Name


def _listed(row: Row) -> dict[str, str]:
    return {"volumeID": row.id, "name": row.name}


def _with_token(request: Request, row: Row) -> dict[str, str]:
    return _listed(row) | {"token": narrow_token(request, "volume", row.id)}


@router.post("")
async def e2b_create_volume(
    request: Request, body: NewVolume, idempotency_key: IdempotencyKey = None
) -> Response:
    row = await plane(request).volumes.create(caller(request), body.name, None, idempotency_key)
    return answer(_with_token(request, row), 201)


@router.get("")
async def e2b_list_volumes(request: Request) -> Response:
    found = await plane(request).volumes.registry.all(caller(request))
    return answer([_listed(row) for row in found])


@router.get("/{volume}")
async def e2b_get_volume(request: Request, volume: str) -> Response:
    row = await plane(request).volumes.registry.find(caller(request), volume)
    if row.id != volume:
        raise VolumeNotFoundError(f"{volume!r} is a volume's name", f"Give its id, {row.id}.")
    return answer(_with_token(request, row))


@router.delete("/{volume}")
async def e2b_delete_volume(request: Request, volume: str) -> Response:
    await plane(request).volumes.delete(caller(request), volume)
    return Response(status_code=204)
