"""The calls of a template's build: asking for one, its files, starting it, and its progress."""

from __future__ import annotations

import re
import time
import uuid
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import AfterValidator, Field

from cloche.api.e2b import API, origins
from cloche.api.e2b.builds import Builds, Order
from cloche.api.e2b.catalog import Build, Catalog
from cloche.api.e2b.context import Body, credential_of
from cloche.api.e2b.snapshots import check_free, name_and_tag, team_name
from cloche.api.e2b.steps import Recipe, Step
from cloche.api.native.context import caller, oversight, plane
from cloche.api.responses import answer
from cloche.control.ids import is_id
from cloche.control.options import SystemText
from cloche.engines.interface import Size
from cloche.errors import InvalidArgumentError, NameTakenError, UnsupportedError
from cloche.host.imaging.registry import Login
from cloche.images.references import Reference, docker_hub

router = APIRouter(prefix=API)
_LEVELS = ("debug", "info", "warn", "error")


def _tag(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9._-]{1,128}", tag := text.strip().lower()):
        raise ValueError("a tag has up to 128 letters, digits, '.', '_' and '-'")
    return tag


Tags = Annotated[list[Annotated[str, AfterValidator(_tag)]], Field(max_length=100)]


class NewBuild(Body):
    name: str = Field("", max_length=512)
    alias: str = Field("", max_length=512)
    tags: Tags = []
    cpu_count: int | None = Field(None, ge=1)
    memory_mib: int = Field(1024, alias="memoryMB", ge=128)
    max_cpu_count: int | None = None
    max_memory_mib: int | None = Field(None, alias="maxMemoryMB")
    min_free_disk_mb: int = Field(0, ge=0)


class Start(Body):
    from_image: str = Field("", max_length=512)
    from_template: str = Field("", max_length=512)
    from_image_registry: dict[str, Any] = Field({}, repr=False)
    force: bool = False
    steps: list[Step] = Field([], max_length=500)
    start_cmd: SystemText | None = None
    ready_cmd: SystemText | None = None

    def logins(self) -> dict[str, Login]:
        if not (given := self.from_image_registry):
            return {}
        if given.get("type") == "gcp":
            given = {"username": "_json_key", "password": given.get("serviceAccountJson")}
        elif given.get("type") != "registry":
            hint = "Give from_image the user AWS, and what `aws ecr get-login-password` prints."
            raise UnsupportedError("logins to AWS's registry are not supported", hint)
        name, password = str(given.get("username"))[:1024], str(given.get("password"))[: 1 << 16]
        registry = Reference.parse(self.from_image).registry or docker_hub()
        return {registry: Login(username=name, password=password)}


def builds(request: Request) -> Builds:
    found: Builds = request.app.state.e2b_builds
    return found


def catalog(request: Request) -> Catalog:
    return Catalog(plane(request), caller(request))


@router.post("/v3/templates")
async def e2b_request_build(request: Request, body: NewBuild) -> Response:
    control, given = plane(request), body.name or body.alias
    name, tag = name_and_tag(request, given)
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,62}", name) or is_id(name):
        raise InvalidArgumentError(f"{given!r} is no name: it has up to 63 letters, digits and '-'")
    try:
        tags = [*dict.fromkeys([_tag(tag)] * (":" in given or not body.tags) + body.tags)]
    except ValueError as error:
        raise InvalidArgumentError(str(error)) from None
    if not await catalog(request).builds(name) and await control.templates.versions(
        caller(request), name
    ):
        raise NameTakenError(f"the template {name!r} was not made by E2B's API")
    await check_free(request, name)
    asked = {"cpus": body.cpu_count, "memory_mib": body.memory_mib}
    asked["disk_mib"] = body.min_free_disk_mb * (body.min_free_disk_mb > Size().disk_mib)
    size = control.host.capacity.size({key: value for key, value in asked.items() if value})
    if (body.max_cpu_count or size.cpus, body.max_memory_mib or size.memory_mib) != (
        size.cpus,
        size.memory_mib,
    ):
        hint = "A template's memory runs only with the size that it was built with."
        raise UnsupportedError("maxCpuCount and maxMemoryMB are not supported", hint)
    build = Build(id=str(uuid.uuid4()), name=name, created=time.time(), tags=tags, **vars(size))
    await catalog(request).keep(build)
    names = {"names": [f"{team_name(request)}/{name}"], "aliases": [name], "tags": tags}
    return answer({"templateID": name, "buildID": build.id, "public": False, **names}, 202)


def _own_url(request: Request) -> str:
    """Where this client reaches this API."""
    host, public = request.headers.get("host", ""), plane(request).host.config.server.url
    if request.scope.get("on_own_socket") and host.startswith("api."):
        return f"https://{host}"
    is_public = public and urlsplit(public).netloc == host
    return f"{public if is_public else f'{request.url.scheme}://{host}'}{API}"


@router.get("/templates/{template}/files/{files_hash}")
async def e2b_ask_for_upload(
    request: Request, template: str, files_hash: Annotated[str, Path(max_length=128)]
) -> Response:
    """Files are sent for each build. Steps are cached by what is in them."""
    ticket = builds(request).files.ticket(credential_of(request), files_hash)
    return answer({"present": False, "url": f"{_own_url(request)}/uploads/{ticket}"}, 201)


@router.put("/uploads/{ticket}")
async def e2b_upload_files(request: Request, ticket: str) -> Response:
    await oversight(request).quotas.check_storage(caller(request))
    await builds(request).files.receive(ticket, request.stream())
    return Response()


async def _beginning(request: Request, build: Build, body: Start) -> tuple[str, Recipe]:
    """A build takes its variables and its start command from the template that it is built on."""
    build.start, build.ready = body.start_cmd, body.ready_cmd
    if not body.from_template:
        is_e2bs = Reference.parse(body.from_image).path == "e2bdev/base"
        return "default" if is_e2bs else body.from_image, Recipe.from_an_image()
    image, parent = await origins.image_of(request, body.from_template)
    if not parent:
        return image, Recipe.from_an_image()
    build.start, build.ready = build.start or parent.start, build.ready or parent.ready
    row = await plane(request).images.find(caller(request), image)
    await plane(request).depot.fetch_image(row.image_digest)
    settings = plane(request).host.shelf.record(row.image_digest).settings
    return image, Recipe(settings.user, parent.exports)


@router.post("/v2/templates/{template}/builds/{build_id}")
async def e2b_start_build(request: Request, template: str, build_id: str, body: Start) -> Response:
    who, build = caller(request), await catalog(request).build(template, build_id)
    logins, (image, recipe) = body.logins(), await _beginning(request, build, body)
    for number, step in enumerate(body.steps, 1):
        recipe.take(number, step, build.id)
    build.exports = recipe.exports
    uploads = [builds(request).files.take(who.team_id, each) for each in recipe.hashes]
    order = Order(image, logins, recipe, body.steps, uploads, body.force)
    await builds(request).start(who, build, order)
    return Response(status_code=202)


@router.get("/templates/{template}/builds/{build_id}/status")
async def e2b_get_build(
    request: Request,
    template: str,
    build_id: str,
    offset: Annotated[int, Query(alias="logsOffset", ge=0)] = 0,
    limit: Annotated[int, Query(ge=0, le=1000)] = 100,
    level: Annotated[str, Query(pattern=f"^({'|'.join(_LEVELS)})$")] = "debug",
) -> Response:
    build = builds(request).as_it_stands(await catalog(request).build(template, build_id))
    log, wanted = builds(request).logs.get(build.id), _LEVELS[_LEVELS.index(level) :]
    entries = [each for each in (log.entries if log else ()) if each["level"] in wanted]
    entries = entries[offset : offset + limit]
    status = "building" if log and build.status == "waiting" else build.status
    reason = {"message": build.failure} | ({"step": step} if (step := build.failed_step) else {})
    return answer(
        {"templateID": build.name, "buildID": build.id, "status": status}
        | {"logs": [each["message"] for each in entries], "logEntries": entries}
        | ({"reason": reason} if build.failure else {})
    )
