"""Finding, tagging and deleting the templates that were built by this API."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from fastapi import APIRouter, Request, Response
from pydantic import Field

from cloche.api.e2b import API, origins, snapshots
from cloche.api.e2b.building import Tags, builds, catalog
from cloche.api.e2b.builds import image_of
from cloche.api.e2b.catalog import Build
from cloche.api.e2b.context import ENVD_VERSION, Body, NextToken, PageSize, moment, page
from cloche.api.e2b.snapshots import name_and_tag, team_name
from cloche.api.native.context import caller, plane
from cloche.api.responses import answer
from cloche.errors import (
    ImageNotFoundError,
    InUseError,
    InvalidArgumentError,
    TemplateNotFoundError,
)

T = TypeVar("T")
router = APIRouter(prefix=API)


class NewTags(Body):
    target: str = Field(max_length=512)
    tags: Tags = Field(min_length=1)


class OldTags(Body):
    name: str = Field(max_length=512)
    tags: Tags


async def _builds(request: Request, template: str) -> list[Build]:
    if not (found := await catalog(request).builds(name_and_tag(request, template)[0])):
        raise TemplateNotFoundError(f"template {template[:200]!r} not found")
    return [builds(request).as_it_stands(each) for each in found]


def _part(items: Sequence[T], start: str | None, limit: int) -> tuple[Sequence[T], str | None]:
    if start and not (start.isascii() and start.isdecimal()):
        raise InvalidArgumentError("the token is not from this list")
    end = int(start or 0) + limit
    return items[end - limit : end], str(end) if len(items) > end else None


def _build(build: Build) -> dict[str, object]:
    times = {
        "createdAt": moment(build.created),
        "updatedAt": moment(build.finished or build.created),
    }
    times |= {"finishedAt": moment(build.finished)} if build.finished else {}
    sizes = {"cpuCount": build.cpus, "memoryMB": build.memory_mib, "diskSizeMB": build.disk_mib}
    return {
        "buildID": build.id,
        "status": build.status,
        "envdVersion": ENVD_VERSION,
        **times,
        **sizes,
    }


async def _template(request: Request, found: list[Build]) -> dict[str, object]:
    """Both forms that the clients know, in one. Uses of a template are not counted."""
    name, tags = found[0].name, await catalog(request).tags(found)
    usual = next((it for it in found if "default" in tags and it.id == tags["default"].build), None)
    return _build(usual or found[0]) | {
        "templateID": name,
        "names": [f"{team_name(request)}/{name}"],
        "aliases": [name],
        "public": False,
        "isDefault": False,
        "createdBy": None,
        "lastSpawnedAt": None,
        "spawnCount": 0,
        "buildCount": len(found),
        "buildStatus": (usual or found[0]).status,
        "createdAt": moment(found[-1].created),
        "updatedAt": moment(found[0].created),
        **({"defaultBuild": _build(usual)} if usual else {}),
    }


@router.get("/v2/templates")
async def e2b_list_templates(
    request: Request, limit: PageSize = 100, next_token: NextToken = None
) -> Response:
    by_name: dict[str, list[Build]] = defaultdict(list)
    for each in await catalog(request).builds():
        by_name[each.name].append(builds(request).as_it_stands(each))
    shown, next_token = _part(sorted(by_name), next_token, limit)
    return page([await _template(request, by_name[name]) for name in shown], next_token)


@router.get("/v2/templates/{template:path}")
async def e2b_get_template(request: Request, template: str) -> Response:
    return answer(await _template(request, await _builds(request, template)))


@router.get("/templates/aliases/{template:path}")
async def e2b_find_template(request: Request, template: str) -> Response:
    name = name_and_tag(request, template)[0]
    if ":" in template or not await catalog(request).builds(name):
        name = (await origins.find(request, template)).template_id
    return answer({"templateID": name, "public": False})


@router.get("/templates/{template:path}/builds")
async def e2b_list_builds(
    request: Request,
    template: str,
    statuses: str = "",
    tags: str = "",
    limit: PageSize = 100,
    next_token: NextToken = None,
) -> Response:
    found = await _builds(request, template)
    had: dict[str, list[str]] = defaultdict(list)
    for tag, each in (await catalog(request).tags(found)).items():
        had[each.build].append(tag)
    found = [it for it in found if not statuses or it.status in statuses.split(",")]
    found = [it for it in found if not tags or {*tags.lower().split(",")} & {*had[it.id]}]
    shown, next_token = _part(found, next_token, limit)
    return page([_build(each) | {"tags": had[each.id]} for each in shown], next_token)


@router.get("/templates/{template:path}/tags")
async def e2b_list_tags(request: Request, template: str) -> Response:
    tags = await catalog(request).tags(await _builds(request, template))
    return answer(
        [{"tag": k, "buildID": it.build, "createdAt": moment(it.created)} for k, it in tags.items()]
    )


@router.post("/templates/tags")
async def e2b_assign_tags(request: Request, body: NewTags) -> Response:
    if not (build := await catalog(request).tagged(*name_and_tag(request, body.target))):
        raise TemplateNotFoundError(f"template {body.target!r} not found")
    await catalog(request).retag(build.name, body.tags, build.id)
    return answer({"tags": body.tags, "buildID": build.id}, 201)


@router.delete("/templates/tags")
async def e2b_remove_tags(request: Request, body: OldTags) -> Response:
    if "default" in body.tags:
        raise InvalidArgumentError("the tag 'default' can be moved, but not removed")
    await catalog(request).retag((await _builds(request, body.name))[0].name, body.tags, None)
    return Response(status_code=204)


@router.delete("/templates/{template:path}")
async def e2b_delete_template(request: Request, template: str) -> Response:
    """Or a snapshot. An image stays for as long as a sandbox or a snapshot needs it."""
    control, who = plane(request), caller(request)
    if not (found := await catalog(request).builds(name_and_tag(request, template)[0])):
        await snapshots.delete(request, template)
        return Response(status_code=204)
    who.require("images:write")
    if any((log := builds(request).logs.get(each.id)) and log.is_open for each in found):
        raise InUseError(f"template {template!r} is being built", "Wait for that to end.")
    for each in found:
        if each.version:
            await control.templates.delete(who, each.version)
        with contextlib.suppress(ImageNotFoundError, InUseError):
            await control.images.remove(who, image_of(each))
    await catalog(request).forget(found[0].name)
    return Response(status_code=204)
