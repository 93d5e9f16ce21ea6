"""New sandboxes: made from a template, or forked."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import Field
from starlette.requests import ClientDisconnect

from cloche.api.e2b import API, extras, origins
from cloche.api.e2b.context import Body, Timeout, live_row
from cloche.api.e2b.descriptions import connected
from cloche.api.e2b.extras import DEFAULT_TIMEOUT, Extras
from cloche.api.e2b.network import Network
from cloche.api.native.context import IdempotencyKey, caller, entrances, plane
from cloche.api.responses import answer
from cloche.control.options import Environment, SandboxOptions
from cloche.control.store import Row
from cloche.errors import InvalidArgumentError, UnsupportedError, WrongStateError
from cloche.system.tasks import to_its_end

router = APIRouter(prefix=API)
_MOST_FORKS = 100


class AutoResume(Body):
    enabled: bool = False


class VolumeMount(Body):
    name: str = Field(max_length=128)
    path: str


class NewSandbox(Body):
    """`secure` and `mcp` need nothing here: all is secured, and the client starts the gateway."""

    template: str = Field(alias="templateID", max_length=512)
    timeout: Timeout = DEFAULT_TIMEOUT
    cpu_count: int | None = Field(None, ge=1)
    memory_mib: int | None = Field(None, alias="memoryMB", ge=128)
    auto_pause: bool = False
    auto_pause_memory: bool = True
    auto_resume: AutoResume = AutoResume()
    paused_retention_seconds: int | None = None
    allow_internet_access: bool | None = None
    network: Network | None = None
    metadata: dict[
        Annotated[str, Field(max_length=1024)], Annotated[str, Field(max_length=16_384)]
    ] = Field({}, max_length=256)
    env_vars: Environment = {}
    volume_mounts: list[VolumeMount] = []
    secure: bool = True
    mcp: Any = None
    iam: dict[str, Any] = {}

    def refuse_what_cannot_be_honoured(self) -> None:
        if self.paused_retention_seconds is not None:
            raise no_retention()
        if self.iam.get("tokens"):
            raise UnsupportedError("iam is not supported", "Give the header's value in a rule.")
        if self.auto_resume.enabled and not self.auto_pause_memory:
            raise InvalidArgumentError("autoResume needs the memory that autoPauseMemory drops")

    def options(self, tags: dict[str, str], origin: origins.Origin) -> SandboxOptions:
        rest = "pause" if self.auto_pause_memory else "stop"
        own: dict[str, object] = {
            "cpus": self.cpu_count,
            "memory_mib": self.memory_mib,
            "env": {"E2B_TEMPLATE_ID": origin.template_id} | self.env_vars,
            "tags": tags,
            "lifetime": max(float(self.timeout), 0.001),
            "on_expiry": rest if self.auto_pause else "delete",
            "network": (self.network or Network()).policy(self.allow_internet_access),
            "volumes": {each.path: each.name for each in self.volume_mounts},
        }
        # A template's memory runs only with the size and the mounts that it had.
        is_unusual = self.volume_mounts or self.cpu_count or self.memory_mib
        if is_unusual and (build := origin.build):
            own |= {"cpus": self.cpu_count or build.cpus, "disk_mib": build.disk_mib}
            own |= {"memory_mib": self.memory_mib or build.memory_mib}
        source = origin.cold if is_unusual and origin.cold else origin.options
        return SandboxOptions.model_validate({**own, **source})


class Fork(Body):
    timeout: Timeout = DEFAULT_TIMEOUT
    count: int = Field(1, ge=1, le=_MOST_FORKS)


def no_retention() -> UnsupportedError:
    hint = "A paused sandbox stays until it is killed."
    return UnsupportedError("pausedRetentionSeconds is not supported", hint)


@contextlib.asynccontextmanager
async def _or_none_of(request: Request, rows: list[Row], key: str | None) -> AsyncIterator[None]:
    """A retry without a key would make others, so none stay if this fails or its client leaves."""
    try:
        yield
        if await request.is_disconnected():
            raise ClientDisconnect
    except BaseException:
        for row in rows if key is None else ():
            await to_its_end(plane(request).sandboxes.delete(row.id, state_reason="create_failed"))
        raise


@router.post("/sandboxes")
@router.post("/v2/sandboxes")
async def e2b_create_sandbox(
    request: Request, body: NewSandbox, idempotency_key: IdempotencyKey = None
) -> Response:
    control, who, network = plane(request), caller(request), body.network or Network()
    body.refuse_what_cannot_be_honoured()
    if network.allow_public_traffic:
        who.require("ports:write")
    injections = control.networks.sealed(who, network.injections())
    entrances(request).previews.open()
    origin = await origins.find(request, body.template)
    tags, other_metadata = extras.split_metadata(body.metadata)
    more = Extras(
        template=origin.template_id,
        alias=origin.alias,
        metadata=other_metadata,
        timeout=body.timeout,
        auto_resume=body.auto_resume.enabled,
        allow_internet_access=body.allow_internet_access,
        is_public=network.allow_public_traffic is not False and "ports:write" in who.actions,
        network=body.network and network.kept(),
    )
    row = await control.create(who, body.options(tags, origin), idempotency_key, True)
    async with _or_none_of(request, [row], idempotency_key):
        if injections:
            await control.networks.change(row.id, lambda it: replace(it, injections=injections))
        await extras.keep_first(control, who, row, more)
    return answer(connected(request, row, more), 201)


@router.post("/sandboxes/{sandbox}/fork")
async def e2b_fork_sandbox(
    request: Request, sandbox: str, body: Fork, idempotency_key: IdempotencyKey = None
) -> Response:
    """All are made, or none."""
    control, who = plane(request), caller(request)
    if extras.is_paused(parent := await live_row(request, sandbox)):
        raise WrongStateError(f"sandbox {sandbox!r} is paused", "connect() resumes it.")
    more = (await extras.of(control, who, parent)).model_copy(update={"timeout": body.timeout})
    more.is_public &= "ports:write" in who.actions
    rows = await control.fork(who, parent.id, body.count, idempotency_key, max(body.timeout, 0.001))
    async with _or_none_of(request, rows, idempotency_key):
        for row in rows:
            await extras.keep_first(control, who, row, more)
    return answer([{"sandbox": connected(request, row, more)} for row in rows], 201)
