"""Routes for named sandboxes."""

import contextlib
import hashlib
import secrets
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from cloche.api.native.context import IdempotencyKey, caller, plane
from cloche.api.responses import answer
from cloche.api.vercel import paging, settings, views
from cloche.api.vercel.door import door
from cloche.api.vercel.keepsakes import Keepsake
from cloche.api.vercel.options import (
    Changes,
    CreateOptions,
    ForkOptions,
    GitSource,
    SnapshotSource,
    TarballSource,
)
from cloche.api.vercel.paging import Cursor, Limit, NamePrefix, ProjectId, SortOrder
from cloche.api.vercel.records import Named, Setup, System, now
from cloche.api.vercel.refusals import Refusal, not_found
from cloche.api.vercel.systems import system_of
from cloche.control.options import SandboxChanges
from cloche.errors import InvalidArgumentError, NameTakenError, SandboxNotFoundError

router = APIRouter(prefix="/vercel")
_OF_OTHER_ROUTES = ("sessions", "snapshots", "drives")
SortBy = Literal["createdAt", "name", "statusUpdatedAt", "currentSnapshotId"]


async def _snapshot(request: Request, reference: str) -> Keepsake:
    caller(request).require("snapshots:read")
    if found := await door(request).keepsakes.get(caller(request), reference):
        return found
    raise not_found(f"there is no snapshot {reference!r}")


async def _create(
    request: Request,
    setup: Setup,
    options: ForkOptions,
    origin: Keepsake | None,
    source: GitSource | TarballSource | None,
    key: str | None,
) -> Response:
    """A retry has the same key, and so the same name."""
    own, who = door(request), caller(request)
    unique = hashlib.sha256(key.encode()).hexdigest() if key else secrets.token_hex(8)
    if (name := options.name or f"sandbox-{unique[:16]}") in _OF_OTHER_ROUTES:
        raise InvalidArgumentError(f"a sandbox can't be named {name!r}")
    request_key = key and plane(request).vault.sign(key.encode() + await request.body())
    named = Named(
        **setup.model_dump(include=set(Setup.model_fields)),
        name=name,
        created=now(),
        updated=now(),
        request_key=request_key,
    )
    await settings.apply(own.plane, who, named, options)
    if named.ports:
        views.routes(request, named)
    async with own.names.turn(who, name):
        if (options.name or key) and (earlier := await own.names.get(who, name)):
            if request_key and earlier.request_key == request_key:
                return answer(views.in_full(request, earlier))
            hint = "Get that one, or delete it. All of a team's projects share their names."
            raise NameTakenError(f"a sandbox with the name {name!r} already exists", hint)
        await own.starting.create(who, named, origin, source, request_key)
        # Its client will try again, with nothing to say that it has tried before.
        if not (key or options.name) and await request.is_disconnected():
            await own.plane.delete_sandbox(who, named.box.id, True)
    return answer(views.in_full(request, named))


@router.post("/v2/sandboxes")
@router.post("/v3/sandboxes")
async def vercel_create_sandbox(
    request: Request, options: CreateOptions, idempotency_key: IdempotencyKey = None
) -> Response:
    system, source, origin = system_of(options.image, options.runtime), options.source, None
    if isinstance(source, SnapshotSource):
        if options.image:
            raise InvalidArgumentError("a snapshot brings its own image: give one or the other")
        origin, source = await _snapshot(request, source.snapshot_id), None
        system = origin.provenance.system if origin.provenance else System(image=origin.row.image)
        if options.runtime not in (None, system.runtime):
            raise InvalidArgumentError(f"the snapshot is not of the runtime {options.runtime!r}")
    vcpus, memory = door(request).starting.usual_size
    setup = Setup(project=options.project_id, system=system, vcpus=vcpus, memory=memory)
    return await _create(request, setup, options, origin, source, idempotency_key)


@router.post("/v2/sandboxes/{name}/fork")
async def vercel_fork_sandbox(
    request: Request,
    name: str,
    options: ForkOptions,
    project: ProjectId = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Of its settings and its current snapshot, and not of what a running session has done."""
    own, who, origin = door(request), caller(request), None
    async with own.sandbox(who, name, project) as parent:
        if options.image:
            parent.system = system_of(options.image, None)
        elif parent.current_snapshot:
            if not (origin := await own.keepsakes.get(who, parent.current_snapshot)):
                raise Refusal(410, "snapshot_not_found", f"the snapshot of {name!r} has gone")
            parent.system = origin.provenance.system if origin.provenance else parent.system
    return await _create(request, parent, options, origin, None, idempotency_key)


@router.get("/v2/sandboxes")
async def vercel_list_sandboxes(
    request: Request,
    project: str | None = None,
    tags: Annotated[list[str] | None, Query(max_length=64, description="KEY:VALUE")] = None,
    prefix: NamePrefix = "",
    by: Annotated[SortBy, Query(alias="sortBy")] = "createdAt",
    order: SortOrder = "desc",
    cursor: Cursor = None,
    limit: Limit = paging.USUAL_LIMIT,
) -> Response:
    found = (
        views.sandbox(each)
        for each in await door(request).all(caller(request), project)
        if each.name.startswith(prefix)
        and set(tags or ()) <= {f"{key}:{value}" for key, value in each.tags.items()}
    )
    return paging.page("sandboxes", found, by, order, cursor, limit)


@router.get("/v2/sandboxes/{name}")
async def vercel_get_sandbox(
    request: Request, name: str, project: ProjectId = None, resume: bool = False
) -> Response:
    async with door(request).sandbox(caller(request), name, project) as named:
        if resumed := resume and not named.is_running:
            request.scope["visit"].is_noted = True
            await door(request).starting.resume(caller(request), named)
    return answer(views.in_full(request, named) | {"resumed": resumed})


@router.patch("/v2/sandboxes/{name}")
async def vercel_update_sandbox(
    request: Request, name: str, changes: Changes, project: ProjectId = None
) -> Response:
    """Tags, ports, the environment and the policy change at once, and the rest at a resume."""
    own, who = door(request), caller(request)
    needs = {"ports:write": changes.ports, "network:write": changes.network_policy}
    for action, given in (needs | {"commands:write": changes.env}).items():
        who.require(action) if given is not None else None
    async with own.sandbox(who, name, project) as named:
        had = named.ports
        await settings.apply(own.plane, who, named, changes)
        routes = views.routes(request, named)
        if changes.current_snapshot_id is not None:
            named.current_snapshot = (await _snapshot(request, changes.current_snapshot_id)).row.id
        if named.box.is_kept and (row := await own.names.row_of(who, named)):
            if changes.network_policy:
                await own.starting.set_network(row.id, named.network)
            if changes.tags is not None:
                await own.plane.update(who, row.id, SandboxChanges(tags=named.tags))
            if named.is_running and changes.ports is not None:
                for port in set(had) - set(named.ports):
                    await own.plane.previews.close(row.id, port)
                await own.starting.open_ports(row, named.ports)
        await own.names.save(who, named)
    more = {} if changes.ports is None else {"routes": routes}
    return answer({"sandbox": views.sandbox(named), **more})


@router.delete("/v2/sandboxes/{name}")
async def vercel_delete_sandbox(
    request: Request,
    name: str,
    project: ProjectId = None,
    with_snapshots: Annotated[bool, Query(alias="deleteOrphanSnapshots")] = False,
) -> Response:
    own, who = door(request), caller(request)
    if with_snapshots:
        who.require("snapshots:write")
    async with own.sandbox(who, name, project) as named:
        with contextlib.suppress(SandboxNotFoundError):
            await own.plane.delete_sandbox(who, named.box.id, False)
        await own.names.remove(who, name)
    if named.is_running:
        named.session.status, named.session.stopped = "stopped", now()
    shadow = named.model_copy(update={"env": {}, "ports": [], "sessions": named.sessions[-1:]})
    own.departed.add(who, named.session.id, shadow)
    if with_snapshots:
        needed = {each.current_snapshot for each in await own.names.all(who)}
        for each in await own.keepsakes.all(who):
            if each.is_of(named) and each.row.id not in needed:
                await own.keepsakes.delete(who, each)
    return answer({"sandbox": views.sandbox(named)})
