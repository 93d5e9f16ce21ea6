"""Routes for templates."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, Field

from cloche.api.native.context import Cursor, IdempotencyKey, Limit, Page, Prefer, caller, plane
from cloche.api.responses import answer, while_connected
from cloche.control import schema
from cloche.control.image_options import PoolSize, TemplateOptions
from cloche.control.options import MachineOptions, Name, SandboxOptions, Strict
from cloche.control.store import Row

router = APIRouter(prefix="/v1/templates", tags=["templates"])

Named = Annotated[str, Path(description="An id, NAME:VERSION, or NAME for the latest.")]


class TemplateInfo(BaseModel):
    id: str
    name: str
    version: int
    image: str
    engine: str
    cpus: int
    memory_mib: int
    disk_mib: int
    start: str | list[str] | None
    network: str | dict[str, Any]
    secrets: list[str]
    pool_size: int
    pool_ready: int
    region: str | None
    shared: bool
    size_bytes: int
    created: float = Field(description="Seconds since 1970.")


class Changes(Strict):
    pool_size: PoolSize


class Claim(Strict):
    code: str = Field(max_length=256)
    name: Name | None = Field(None, description="By default the one that its giver has for it.")


class Share(BaseModel):
    code: str


def _info(request: Request, row: Row) -> TemplateInfo:
    ready = plane(request).templates.pool_ready(row)
    own = {"name": row.family, "pool_ready": ready, "shared": bool(row.share_hash)}
    return TemplateInfo.model_validate(row._asdict() | own)


@router.post("", status_code=201, response_model=TemplateInfo)
async def create_template(
    request: Request,
    options: TemplateOptions,
    idempotency_key: IdempotencyKey = None,
    prefer: Prefer = "",
) -> Response:
    """Starts a sandbox, waits until it is ready, and saves it as the name's next version.

    It stops if the client leaves.
    """
    who = caller(request)
    if "no-setup" in prefer:
        await plane(request).set_up(who, SandboxOptions.like(options, MachineOptions), None)
    making = plane(request).templates.create(who, options, idempotency_key)
    row = await while_connected(request.receive, plane(request).until_closed(making))
    return answer(_info(request, row), 201)


@router.post("/claim", status_code=201, response_model=TemplateInfo)
async def claim_template(
    request: Request, claim: Claim, idempotency_key: IdempotencyKey = None
) -> Response:
    """Gives the caller's team its own copy of a template that was shared."""
    templates = plane(request).templates
    row = await templates.claim(caller(request), claim.code, claim.name, idempotency_key)
    return answer(_info(request, row), 201)


@router.get("", response_model=Page[TemplateInfo])
async def list_templates(request: Request, cursor: Cursor = None, limit: Limit = 200) -> Response:
    """Every version, the oldest first."""
    registry, is_ready = plane(request).templates.registry, schema.templates.c.state == "ready"
    rows, cursor = await registry.page(caller(request), cursor, limit, is_ready)
    return answer({"items": [_info(request, row) for row in rows], "next_cursor": cursor})


@router.get("/{template}", response_model=TemplateInfo)
async def get_template(request: Request, template: Named) -> Response:
    return answer(_info(request, await plane(request).templates.find(caller(request), template)))


@router.patch("/{template}", response_model=TemplateInfo)
async def change_template(request: Request, template: Named, changes: Changes) -> Response:
    row = await plane(request).templates.resize(caller(request), template, changes.pool_size)
    return answer(_info(request, row))


@router.delete("/{template}", status_code=204)
async def delete_template(request: Request, template: Named) -> Response:
    """A name alone stands for every version. Sandboxes and claimed copies are not harmed."""
    await plane(request).templates.delete(caller(request), template)
    return Response(status_code=204)


@router.post("/{template}/share", response_model=Share)
async def share_template(request: Request, template: Named) -> Response:
    """The code is shown once, and replaces any earlier one. It gives the memory and files."""
    return answer(Share(code=await plane(request).templates.share(caller(request), template)))


@router.delete("/{template}/share", status_code=204)
async def unshare_template(request: Request, template: Named) -> Response:
    """A name alone stands for every version. Copies that were claimed stay."""
    await plane(request).templates.unshare(caller(request), template)
    return Response(status_code=204)
