"""Routes for sandboxes."""

import re
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field, field_validator

from cloche.api.native.context import (
    Cursor,
    IdempotencyKey,
    Limit,
    Page,
    Prefer,
    Reference,
    caller,
    plane,
)
from cloche.api.responses import answer, while_connected
from cloche.control import schema
from cloche.control.lifecycle import SandboxState
from cloche.control.lifecycle_options import AutoSnapshots
from cloche.control.options import TAG_KEY, Labels, SandboxChanges, SandboxOptions, Strict
from cloche.control.store import Row
from cloche.engines.interface import Isolation
from cloche.errors import InvalidArgumentError

router = APIRouter(prefix="/v1/sandboxes", tags=["sandboxes"])


class MountInfo(BaseModel):
    volume: str | None = Field(description="Null for a host folder, and for a copy of a volume.")
    folder: str | None
    read_only: bool
    size_mib: int | None


class SandboxInfo(BaseModel, from_attributes=True):
    id: str
    name: str | None
    state: SandboxState
    state_reason: str | None = Field(description="Why it came to be in that state.")
    end_reason: str | None = Field(description="Why a failed sandbox ended.")
    end_detail: str | None = Field(description="The tail of its console. The guest wrote it.")
    engine: str
    isolation: Isolation
    image: str
    init: str | None
    nested: bool
    cpus: int
    memory_mib: int
    disk_mib: int
    network: str | dict[str, Any] = Field(description="Its policy.")
    secrets: list[str]
    tags: dict[str, str]
    volumes: dict[str, MountInfo] = Field(description="By path.")
    throwaway: bool
    expires_at: float | None = Field(description="When its lifetime runs out.")
    on_expiry: Literal["delete", "stop", "pause"]
    idle_timeout: float | None
    auto_snapshots: AutoSnapshots | None
    recovered_from: float | None = Field(
        description="If it has ever had to come back from a saved state, when that was saved."
    )
    parent_id: str | None = Field(description="The sandbox that this one was forked from.")
    snapshot_id: str | None = Field(description="The snapshot that this one was created from.")
    template: str | None = Field(description="The template that it was created from.")
    key_id: str | None = Field(description="The key whose limits and usage it counts in.")
    host_id: str | None = Field(description="Null while it is in a fleet's bucket alone.")
    region: str | None
    labels: dict[str, str] = Field(description="Those that its host must have.")
    created: float = Field(description="Seconds since 1970.")

    @field_validator("host_id")
    @classmethod
    def _nowhere_is_none(cls, value: str | None) -> str | None:
        return None if value == schema.NOWHERE else value


class ForkOptions(Strict):
    count: int = Field(1, ge=1, le=256)
    labels: Labels = None


def _page(rows: list[Row], cursor: str | None) -> dict[str, object]:
    return {"items": [SandboxInfo.model_validate(row) for row in rows], "next_cursor": cursor}


@router.post("", status_code=201, response_model=SandboxInfo)
async def create_sandbox(
    request: Request,
    options: SandboxOptions | None = None,
    idempotency_key: IdempotencyKey = None,
    prefer: Prefer = "",
) -> Response:
    """Returns when the sandbox is running."""
    options, waits = options or SandboxOptions(), "no-setup" not in prefer
    making = plane(request).create(caller(request), options, idempotency_key, waits)
    # A place in the queue is given up when its client leaves.
    row = await (while_connected(request.receive, making) if options.queue_timeout else making)
    return answer(SandboxInfo.model_validate(row), 201)


@router.get("", response_model=Page[SandboxInfo])
async def list_sandboxes(
    request: Request,
    tag: Annotated[
        list[str] | None, Query(max_length=64, description="KEY=VALUE; all must match.")
    ] = None,
    state: Annotated[list[SandboxState] | None, Query(description="Any may match.")] = None,
    cursor: Cursor = None,
    limit: Limit = 200,
) -> Response:
    """The oldest first."""
    tags = {}
    for pair in tag or ():
        key, equals, tags[key] = pair.partition("=")
        if not equals or not re.fullmatch(TAG_KEY, key):
            raise InvalidArgumentError(f"the tag {pair!r} is not KEY=VALUE")
    found = await plane(request).sandboxes.search(caller(request), tags, state or (), cursor, limit)
    return answer(_page(*found))


@router.get("/{sandbox}", response_model=SandboxInfo)
async def get_sandbox(request: Request, sandbox: Reference) -> Response:
    """A sandbox's token is shown no policy, secrets, tags or mounts."""
    info = SandboxInfo.model_validate(await plane(request).sandboxes.find(caller(request), sandbox))
    hidden: dict[str, object] = {
        "network": {},
        "secrets": [],
        "tags": {},
        "volumes": {},
        "labels": {},
    }
    return answer(info.model_copy(update=hidden) if caller(request).sandbox_id else info)


@router.patch("/{sandbox}", response_model=SandboxInfo)
async def update_sandbox(request: Request, sandbox: Reference, changes: SandboxChanges) -> Response:
    """It wakes no sandbox."""
    row = await plane(request).update(caller(request), sandbox, changes)
    return answer(SandboxInfo.model_validate(row))


@router.delete("/{sandbox}", status_code=204)
async def delete_sandbox(
    request: Request,
    sandbox: Reference,
    force: Annotated[bool, Query(description="Don't save the volumes that it writes.")] = False,
) -> Response:
    """Returns when its processes, files and quota are free."""
    await plane(request).delete_sandbox(caller(request), sandbox, force)
    return Response(status_code=204)


@router.post("/{sandbox}/fork", status_code=201, response_model=Page[SandboxInfo])
async def fork_sandbox(
    request: Request,
    sandbox: Reference,
    options: ForkOptions | None = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Copies of the sandbox as it is now, with its memory and processes. All, or none."""
    asked, who = options or ForkOptions(), caller(request)
    rows = await plane(request).fork(who, sandbox, asked.count, idempotency_key, None, asked.labels)
    return answer(_page(rows, None), 201)
