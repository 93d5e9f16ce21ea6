"""Routes that put a sandbox to rest, wake it, and take it back in time."""

import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from cloche.api.native import context
from cloche.api.native.context import IdempotencyKey, Reference, caller, plane, sandbox_as_it_is
from cloche.api.native.sandboxes import SandboxInfo
from cloche.api.responses import Streamed, answer, line
from cloche.control.lifecycle_options import ResumeOptions
from cloche.control.options import Strict
from cloche.errors import InvalidArgumentError

router = APIRouter(prefix="/v1/sandboxes/{sandbox}", tags=["lifecycle"])


class RewindOptions(Strict):
    snapshot: str = Field(max_length=128, description="An id or a name.")
    memory: bool | None = Field(None, description="False goes back to the files alone.")


async def _after(
    request: Request, reference: str, change: Callable[[str], Awaitable[None]]
) -> Response:
    await change(key := (await sandbox_as_it_is(request, reference)).id)
    row = await plane(request).sandboxes.find(caller(request), key)
    return answer(SandboxInfo.model_validate(row))


@router.post("/pause", response_model=SandboxInfo)
async def pause_sandbox(request: Request, sandbox: Reference) -> Response:
    """Returns when its memory and files are safe on disk, and its machine has gone."""
    return await _after(request, sandbox, lambda key: plane(request).states.pause(key, "requested"))


@router.post("/stop", response_model=SandboxInfo)
async def stop_sandbox(request: Request, sandbox: Reference) -> Response:
    """Returns when its files are safe on disk. Its processes end."""
    return await _after(request, sandbox, lambda key: plane(request).states.stop(key, "requested"))


@router.post("/resume", response_model=SandboxInfo)
async def resume_sandbox(
    request: Request, sandbox: Reference, options: ResumeOptions | None = None
) -> Response:
    """Returns when it is running. One that has failed comes back from its last saved state."""
    who, chosen = caller(request), options or ResumeOptions()
    return await _after(request, sandbox, lambda key: plane(request).resume(who, key, chosen))


@router.post("/rewind", response_model=SandboxInfo)
async def rewind_sandbox(
    request: Request,
    sandbox: Reference,
    options: RewindOptions,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Returns when it runs on from the snapshot, with its own id, name, policy and secrets."""
    how = (options.snapshot, options.memory, idempotency_key)
    return await _after(
        request, sandbox, lambda key: plane(request).rewind(caller(request), key, *how)
    )


@router.post("/sync", response_model=SandboxInfo)
async def sync_volumes(request: Request, sandbox: Reference) -> Response:
    """Returns when what it has written to its volumes is safe on disk."""
    return await _after(request, sandbox, plane(request).states.sync_volumes)


@router.get(
    "/diff",
    response_class=Response,
    responses=context.streams(
        "One JSON object to a line, in the order of their paths. Its `type` is `added`, `changed` "
        "or `removed`, with a `path`, a `kind` and a `patch`. `error` is a problem document."
    ),
)
async def diff_sandbox(
    request: Request,
    sandbox: Reference,
    snapshot: Annotated[str, Query(max_length=128, description="An id or a name.")],
    path: Annotated[str, Query(description="Only this absolute path, and what is in it.")] = "/",
    patch: Annotated[bool, Query(description="A unified diff for each text file.")] = False,
) -> Response:
    """The files that differ from a snapshot's. It wakes no sandbox."""
    caller(request).require("snapshots:read")
    under = context.query_path(request) if "path" in request.query_params else path
    if not under.startswith("/") or ".." in under.split("/"):
        raise InvalidArgumentError(f"{under[:200]!r} is not a plain, absolute path")
    batches = plane(request).diff(caller(request), sandbox, snapshot, under, patch)

    async def lines() -> AsyncGenerator[bytes]:
        async with contextlib.aclosing(batches):
            async for batch in batches:
                fields = (dict(vars(each)) for each in batch)
                yield b"".join(line({"type": each.pop("change")} | each) for each in fields)

    return Streamed(lines())
