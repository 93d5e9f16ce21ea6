"""Changes to a sandbox: its time-out and network, pausing, resuming and killing."""

from __future__ import annotations

import contextlib
import time
from dataclasses import replace

from fastapi import APIRouter, Request, Response
from pydantic import Field

from cloche.api.e2b import API, extras
from cloche.api.e2b.context import Body, Timeout, live_row, running_row
from cloche.api.e2b.creating import no_retention
from cloche.api.e2b.descriptions import connected
from cloche.api.e2b.extras import DEFAULT_TIMEOUT
from cloche.api.e2b.network import NetworkUpdate
from cloche.api.e2b.refusals import Verbatim
from cloche.api.native.context import caller, plane, row_of
from cloche.api.responses import answer
from cloche.control.lifecycle_options import ResumeOptions
from cloche.errors import ClocheError, WrongStateError
from cloche.network.policy.document import Policy
from cloche.system.tasks import to_its_end

router = APIRouter(prefix=API)
_OF_EGRESS = ("allowOut", "denyOut")


class NewTimeout(Body):
    timeout: Timeout


class Pause(Body):
    """No pause here is taken of a guest that does not answer."""

    memory: bool = True
    require_healthy_guest: bool = False


class Connect(Body):
    timeout: Timeout = DEFAULT_TIMEOUT
    memory: bool = True
    cpu_count: int | None = Field(None, ge=1)
    memory_mib: int | None = Field(None, alias="memoryMB", ge=128)


class Retention(Body):
    paused_retention_seconds: int | None = None


@router.delete("/sandboxes/{sandbox}")
async def e2b_kill_sandbox(request: Request, sandbox: str) -> Response:
    row = await row_of(request, sandbox)
    await plane(request).delete_sandbox(caller(request), row.id, False)
    plane(request).previews.departed.append(row.id)
    return Response(status_code=204)


@router.post("/sandboxes/{sandbox}/timeout")
async def e2b_set_timeout(request: Request, sandbox: str, body: NewTimeout) -> Response:
    row = await running_row(request, sandbox)
    await extras.set_timeout(plane(request), caller(request), row, body.timeout)
    return Response(status_code=204)


@router.put("/sandboxes/{sandbox}/paused-retention")
async def e2b_set_paused_retention(request: Request, sandbox: str, body: Retention) -> Response:
    await live_row(request, sandbox)
    if body.paused_retention_seconds is not None:
        raise no_retention()
    return Response(status_code=204)


@router.post("/sandboxes/{sandbox}/pause")
async def e2b_pause_sandbox(request: Request, sandbox: str, body: Pause | None = None) -> Response:
    """The time-out goes first, so that it can never delete a sandbox that was paused.

    A lifetime that was set by another door stays.
    """
    control, who = plane(request), caller(request)
    if extras.is_paused(row := await live_row(request, sandbox)):
        raise WrongStateError(f"sandbox {sandbox!r} is paused already")

    async def pause() -> None:
        if (await extras.of(control, who, row)).template:
            await extras.set_timeout(control, who, row, None)
        try:
            # One that Cloche has put to sleep must rest for this reason instead.
            await control.states.awake(row.id)
            rest = control.states.pause if not body or body.memory else control.states.stop
            await rest(row.id, "requested")
        except ClocheError as error:
            with contextlib.suppress(ClocheError):
                left = row.expires_at and row.expires_at - time.time()
                await extras.set_timeout(control, who, row, left)
            # To a client, 409 says that it is paused already.
            raise (Verbatim(500, error.message) if error.status == 409 else error) from None

    await to_its_end(pause())
    return Response(status_code=204)


@router.post("/sandboxes/{sandbox}/connect")
@router.post("/v2/sandboxes/{sandbox}/connect")
async def e2b_connect_sandbox(
    request: Request, sandbox: str, body: Connect | None = None
) -> Response:
    """It resumes, or it lengthens the time-out. A sandbox of another door's gains none."""
    control, who, body = plane(request), caller(request), body or Connect()
    row = await live_row(request, sandbox)
    more, was_paused = await extras.of(control, who, row), extras.is_paused(row)
    options = ResumeOptions(cpus=body.cpu_count, memory_mib=body.memory_mib)
    is_too_soon = row.expires_at and row.expires_at < time.time() + body.timeout

    async def resume() -> None:
        """A client that leaves must not leave it running with no time-out."""
        if was_paused or options != ResumeOptions():
            who.require("sandboxes:write")
            if was_paused and not body.memory:
                control.host.capacity.size(options.model_dump(exclude_none=True))
                await control.states.stop(row.id, "requested")
            await control.resume(who, row.id, options)
        if "sandboxes:write" in who.actions and (is_too_soon or (was_paused and more.template)):
            await extras.set_timeout(control, who, row, body.timeout)

    await to_its_end(resume())
    row = await live_row(request, row.id)
    return answer(connected(request, row, more), 201 if was_paused else 200)


@router.put("/sandboxes/{sandbox}/network")
async def e2b_update_network(request: Request, sandbox: str, body: NetworkUpdate) -> Response:
    control, who = plane(request), caller(request)
    if extras.is_paused(row := await live_row(request, sandbox)):
        raise WrongStateError(f"sandbox {sandbox!r} is paused", "connect() resumes it.")
    policy = Policy.parse(body.policy(body.allow_internet_access))
    injections = control.networks.sealed(who, body.injections())
    await control.networks.change(
        row.id, lambda terms: replace(terms, policy=policy, injections=injections)
    )
    old, new = (await extras.of(control, who, row)).network or {}, body.kept()
    kept = {key: value for key, value in old.items() if key not in _OF_EGRESS}
    kept |= {key: value for key, value in new.items() if key in _OF_EGRESS}
    access = body.allow_internet_access
    await extras.change(control, who, row, network=kept, allow_internet_access=access)
    return Response(status_code=204)
