"""Routes for the audit log."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from cloche.api import spreadsheets
from cloche.api.native.context import Cursor, Limit, Page, caller, oversight
from cloche.api.responses import NDJSON, Streamed, answer, line, while_connected
from cloche.api.teams.usage import Moment
from cloche.control import paging
from cloche.control.books.audit import NO_TEAM, Entry, Outcome

router = APIRouter(prefix="/v1/audit", tags=["audit"])
Text = Annotated[str | None, Query(max_length=256)]
OfTheServer = Annotated[bool, Query(description="The log of requests that were no team's.")]


class Verification(BaseModel):
    ok: bool
    entries: int
    first: int | None = Field(description="The id of the oldest that is kept.")
    head: str | None = Field(description="The last hash. Keep it elsewhere, and `expect` it later.")
    problem: str | None


def _whose(request: Request, server: bool) -> str:
    if server:
        caller(request).require("teams:read")
    return NO_TEAM if server else caller(request).team_id


@router.get("", response_model=Page[Entry])
async def list_audit(
    request: Request,
    actor: Text = None,
    operation: Text = None,
    target: Text = None,
    outcome: Outcome | None = None,
    since: Moment = None,
    until: Moment = None,
    server: OfTheServer = False,
    cursor: Cursor = None,
    limit: Limit = 200,
) -> Response:
    """The newest first."""
    before = paging.number_in(cursor) if cursor else None
    audit = oversight(request).audit
    equal = {"actor": actor, "operation": operation, "target": target, "outcome": outcome}
    query = await audit.matching(_whose(request, server), since, until, **equal)
    found = await audit.newest(query, before, limit + 1)
    rows, last = paging.cut(found, limit, lambda row: row.id)
    return answer({"items": [row._asdict() for row in rows], "next_cursor": last})


@router.get(
    "/export",
    response_class=Response,
    responses={
        200: {"description": "An entry to a line.", "content": {NDJSON: {}, "text/csv": {}}}
    },
)
async def export_audit(
    request: Request,
    since: Moment = None,
    until: Moment = None,
    server: OfTheServer = False,
    format: Literal["json", "csv"] = "json",
) -> Response:
    """The oldest first. As JSON, it can be verified with no server."""
    audit, columns = oversight(request).audit, list(Entry.model_fields)
    batches = audit.in_order(await audit.matching(_whose(request, server), since, until))

    async def pieces() -> AsyncGenerator[bytes]:
        yield spreadsheets.heading(columns) if format == "csv" else b""
        async with contextlib.aclosing(batches):
            async for rows in batches:
                entries = (row._asdict() for row in rows)
                yield (
                    spreadsheets.lines(columns, entries)
                    if format == "csv"
                    else b"".join(map(line, entries))
                )

    return Streamed(pieces(), spreadsheets.MEDIA_TYPE if format == "csv" else NDJSON)


@router.get("/verification", response_model=Verification)
async def verify_audit(
    request: Request,
    expect: Annotated[str | None, Query(max_length=128, description="An earlier `head`.")] = None,
    server: OfTheServer = False,
) -> Response:
    """Reads the whole chain. One that is broken is a 200, with `ok` false."""
    work = oversight(request).audit.verify(_whose(request, server), expect)
    return answer(vars(await while_connected(request.receive, work)))
