"""Routes for sessions: the times that a named sandbox runs."""

from fastapi import APIRouter, Request, Response

from cloche.api.native.context import caller, visit
from cloche.api.responses import answer, encode
from cloche.api.vercel import paging, settings, views
from cloche.api.vercel.bodies import Body, Expiration, Milliseconds
from cloche.api.vercel.door import door
from cloche.api.vercel.options import check_timeout
from cloche.api.vercel.paging import Cursor, Limit, SortOrder
from cloche.api.vercel.policies import NetworkPolicy
from cloche.api.vercel.records import now

router = APIRouter(prefix="/vercel/v2/sandboxes/sessions")


class Extension(Body):
    duration: Milliseconds


class SnapshotOptions(Body):
    expiration: Expiration | None = None


@router.get("")
async def vercel_list_sessions(
    request: Request,
    project: str | None = None,
    name: str | None = None,
    order: SortOrder = "desc",
    cursor: Cursor = None,
    limit: Limit = paging.USUAL_LIMIT,
) -> Response:
    found = (
        views.session(named, each)
        for named in await door(request).all(caller(request), project)
        if name in (None, named.name)
        for each in named.sessions
    )
    return paging.page("sessions", found, "createdAt", order, cursor, limit)


@router.get("/{session}")
async def vercel_get_session(request: Request, session: str) -> Response:
    async with door(request).session(caller(request), session) as (named, found):
        routes = views.routes(request, named) if found is named.session else []
    return answer({"session": views.session(named, found), "routes": routes})


@router.post("/{session}/stop")
async def vercel_stop_session(request: Request, session: str) -> Response:
    """Returns when it has stopped. One that had stopped before is no error."""
    own, who, more = door(request), caller(request), {}
    async with own.session(who, session) as (named, found):
        if found.status == "running":
            row = await own.plane.sandboxes.find_made(who, named.box.id)
            if keepsake := await own.ending.stop(who, named, row, "requested"):
                more["snapshot"] = views.snapshot(keepsake)
    return answer({"session": views.session(named, found), "sandbox": views.sandbox(named), **more})


@router.post("/{session}/snapshot")
async def vercel_create_snapshot(
    request: Request, session: str, options: SnapshotOptions | None = None
) -> Response:
    """It stops the session."""
    own, who, expiration = door(request), caller(request), options.expiration if options else None
    who.require("sandboxes:write")
    async with own.running(who, session) as (named, row):
        await own.plane.snapshots.admit(who)
        keepsake = await own.ending.stop(who, named, row, "snapshot", expiration)
    assert keepsake
    stopped = views.session(named, named.session)
    return answer({"snapshot": views.snapshot(keepsake), "session": stopped}, 201)


@router.post("/{session}/extend-timeout")
async def vercel_extend_timeout(request: Request, session: str, extension: Extension) -> Response:
    own, who = door(request), caller(request)
    async with own.running(who, session) as (named, row):
        current = named.session
        check_timeout(timeout := current.timeout + round(extension.duration))
        await own.starting.set_lifetime(who, row.id, current.started + timeout - now())
        current.timeout = timeout
        await own.names.save(who, named)
    return answer({"session": views.session(named, current)})


@router.post("/{session}/network-policy")
async def vercel_set_policy(request: Request, session: str, policy: NetworkPolicy) -> Response:
    """Later sessions have it too."""
    own, who = door(request), caller(request)
    async with own.running(who, session) as (named, row):
        named.network = settings.network_of(own.plane, who, policy)
        visit(request).detail = encode(named.network.readback).decode()
        await own.starting.set_network(row.id, named.network)
        await own.names.save(who, named)
    return answer({"session": views.session(named, named.session)})
