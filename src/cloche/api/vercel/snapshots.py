"""Routes for snapshots."""

from collections import defaultdict
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from cloche.api.native.context import caller
from cloche.api.responses import answer
from cloche.api.vercel import paging, views
from cloche.api.vercel.door import door
from cloche.api.vercel.keepsakes import Keepsake
from cloche.api.vercel.paging import Cursor, Limit, SortOrder
from cloche.api.vercel.refusals import not_found

router = APIRouter(prefix="/vercel/v2/sandboxes/snapshots")
_SIBLINGS_SHOWN = 10


async def _find(request: Request, reference: str) -> Keepsake:
    keepsakes, who = door(request).keepsakes, caller(request)
    if found := await keepsakes.get(who, reference) or keepsakes.departed.get(who, reference):
        return found
    raise not_found(f"there is no snapshot {reference[:200]!r}")


async def _in_project(request: Request, project: str | None, name: str | None) -> list[Keepsake]:
    return [
        each
        for each in await door(request).keepsakes.all(caller(request))
        if (own := each.provenance) and project in (None, own.project) and name in (None, own.name)
    ]


@router.get("")
async def vercel_list_snapshots(
    request: Request,
    project: str | None = None,
    name: str | None = None,
    order: SortOrder = "desc",
    cursor: Cursor = None,
    limit: Limit = paging.USUAL_LIMIT,
) -> Response:
    found = map(views.snapshot, await _in_project(request, project, name))
    return paging.page("snapshots", found, "createdAt", order, cursor, limit)


@router.get("/tree")
async def vercel_get_snapshot_tree(
    request: Request,
    snapshot: Annotated[str, Query(alias="snapshotId")],
    project: str | None = None,
    order: SortOrder = "desc",
    limit: Limit = paging.USUAL_LIMIT,
) -> Response:
    """Its ancestors, or with "asc" its line of newest children. A page starts at the last."""
    anchor, children = await _find(request, snapshot), defaultdict(list)
    by_id = {each.row.id: each for each in await _in_project(request, project, None)}
    for each in by_id.values():
        children[each.parent].append(each)

    def step(start: Keepsake) -> Keepsake | None:
        if order == "desc":
            return by_id.get(start.parent or "")
        return next(reversed(children[start.row.id]), None)

    def node(of: Keepsake) -> views.View:
        siblings = [it for it in children[of.parent] if of.parent and it.row.id != of.row.id]
        shown = [*map(views.snapshot, siblings[:_SIBLINGS_SHOWN])]
        return {"snapshot": views.snapshot(of), "siblings": shown, "count": str(len(siblings) + 1)}

    line = [anchor]
    while (following := step(line[-1])) and len(line) <= limit:
        line.append(following)
    pagination = {"count": len(line) - 1, "next": line[-1].row.id if following else None}
    return answer(
        {"snapshots": [*map(node, line[1:])], "anchor": node(anchor), "pagination": pagination}
    )


@router.get("/{snapshot}")
async def vercel_get_snapshot(request: Request, snapshot: str) -> Response:
    return answer({"snapshot": views.snapshot(await _find(request, snapshot))})


@router.delete("/{snapshot}")
async def vercel_delete_snapshot(request: Request, snapshot: str) -> Response:
    if not (found := await _find(request, snapshot)).deleted:
        found = await door(request).keepsakes.delete(caller(request), found)
    return answer({"snapshot": views.snapshot(found)})
