"""Snapshots. A name can be given again, and then stands for the newest that was given it."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from cloche.api.e2b import API
from cloche.api.e2b.catalog import Catalog
from cloche.api.e2b.context import Body, NextToken, PageSize, page, running_row
from cloche.api.native.context import IdempotencyKey, caller, oversight, plane
from cloche.api.responses import answer
from cloche.control import paging
from cloche.control.store import Row
from cloche.errors import InvalidArgumentError, NameTakenError

router = APIRouter(prefix=API)
_KIND, _WORD = "e2b.snapshot.1", r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}"


class NewSnapshot(Body):
    name: str | None = Field(None, pattern=f"^({_WORD}/)?{_WORD}(:{_WORD})?$")
    memory: bool = True


def team_name(request: Request) -> str:
    return oversight(request).teams.find(caller(request).team_id).name


def name_and_tag(request: Request, text: str) -> tuple[str, str]:
    """From [TEAM/]NAME[:TAG]."""
    name, _, tag = text.strip().removeprefix(f"{team_name(request)}/").partition(":")
    return name.lower(), tag.lower() or "default"


async def _names(request: Request) -> dict[str, tuple[str, str]]:
    """By snapshot, the oldest first."""
    rows = await plane(request).annexes.where(caller(request), _KIND)
    return {row.key: (row.document["name"], row.document["tag"]) for row in rows}


async def check_free(request: Request, name: str) -> None:
    """Templates and snapshots are made, used and deleted by the same names."""
    if any(each == name for each, _ in (await _names(request)).values()):
        raise NameTakenError(f"there is a snapshot named {name!r}")


def _described(request: Request, row: Row, named: tuple[str, str] | None) -> dict[str, object]:
    if not named:
        return {"snapshotID": f"{row.id}:default", "names": [row.name] if row.name else []}
    full = f"{team_name(request)}/{':'.join(named)}"
    return {"snapshotID": full, "names": [full]}


async def find(request: Request, reference: str) -> tuple[Row, str | None]:
    """With its name."""
    wanted = name_and_tag(request, reference)
    ids = [key for key, named in (await _names(request)).items() if named == wanted]
    native = ids[-1] if ids else reference.removesuffix(":default")
    row = await plane(request).snapshots.find_made(caller(request), native)
    return row, wanted[0] if ids else row.name


async def delete(request: Request, reference: str) -> None:
    """A name goes with all that have had it, under any tag."""
    caller(request).require("snapshots:write")
    name, _ = name_and_tag(request, reference)
    ids = [key for key, named in (await _names(request)).items() if named[0] == name]
    for each in ids or [(await find(request, reference))[0].id]:
        await plane(request).delete_snapshot(caller(request), each)


@router.post("/sandboxes/{sandbox}/snapshots")
async def e2b_create_snapshot(
    request: Request, sandbox: str, body: NewSnapshot, idempotency_key: IdempotencyKey = None
) -> Response:
    control, who = plane(request), caller(request)
    if (named := name_and_tag(request, body.name) if body.name else None) and "/" in named[0]:
        raise InvalidArgumentError(f"{body.name!r} is not of the team {team_name(request)!r}")
    if named and await Catalog(control, who).builds(named[0]):
        raise NameTakenError(f"there is a template named {named[0]!r}")
    source = await running_row(request, sandbox)
    row = await control.snapshot(who, source.id, None, body.memory, idempotency_key)
    if named:
        document = {"name": named[0], "tag": named[1]}
        await control.annexes.put(who, _KIND, row.id, document, snapshot_id=row.id)
    return answer(_described(request, row, named), 201)


@router.get("/snapshots")
async def e2b_list_snapshots(
    request: Request,
    sandbox: Annotated[str | None, Query(alias="sandboxID", max_length=128)] = None,
    name: Annotated[str | None, Query(max_length=512)] = None,
    limit: PageSize = 100,
    next_token: NextToken = None,
) -> Response:
    names = await _names(request)
    newest = {*{named: key for key, named in names.items()}.values()}
    wanted = name_and_tag(request, name or "")[: 1 + (":" in (name or ""))]

    def is_shown(row: Row) -> bool:
        if row.state != "ready" or row.automatic or (row.id in names and row.id not in newest):
            return False
        known_as = [names.get(row.id, ()), (row.id, "default"), (row.name, "default")]
        return not name or any(each[: len(wanted)] == wanted for each in known_as)

    found: list[Row] = []
    while True:
        rows, next_token = await plane(request).saving.page(
            caller(request), sandbox, next_token, 1000
        )
        found += filter(is_shown, rows)
        if len(found) > limit or not next_token:
            break
    shown, last = paging.cut(found, limit, lambda row: row.id)
    return page([_described(request, row, names.get(row.id)) for row in shown], last)
