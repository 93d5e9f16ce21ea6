"""Routes for what is used: over time, and against limits."""

from collections.abc import AsyncGenerator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from cloche.api import spreadsheets
from cloche.api.native.context import Limit, Page, caller, oversight, plane
from cloche.api.responses import Streamed, answer
from cloche.api.teams.teams import TeamInfo
from cloche.config.sharing import RateCard
from cloche.control.books.ledger import DAY, HOUR, Question
from cloche.control.books.spending import start_of_month
from cloche.control.options import TAG_KEY
from cloche.control.store import Row
from cloche.control.teams.settings import Limits

router = APIRouter(prefix="/v1", tags=["usage"])
Moment = Annotated[float | None, Query(ge=0, le=2**40, description="Seconds since 1970.")]


class UsageRow(BaseModel):
    team_id: str
    group: str = Field(
        description="An id, or a tag's value. The key `operator` is the Unix socket."
    )
    name: str | None
    start: float | None = Field(description="Of the day or the hour, UTC, with an `interval`.")
    cpu_seconds: float = Field(description="Active, with the engine's own.")
    running_seconds: float
    memory_gib_hours: float
    storage_gib_hours: float
    bytes_in: int
    bytes_out: int
    cost: float
    currency: str


class Held(BaseModel):
    running: int
    cpus: int
    memory_mib: int
    storage_mib: int
    spend: float = Field(description="In this month.")


class Standing(BaseModel):
    limits: Limits
    used: Held
    warning: str | None


class Allowance(BaseModel):
    settings: TeamInfo
    team: Standing
    key: Standing | None
    rates: RateCard


@router.get("/usage", response_model=Page[UsageRow], responses={200: {"content": {"text/csv": {}}}})
async def get_usage(
    request: Request,
    by: Annotated[
        str,
        Query(
            pattern=f"^(team|key|sandbox|tag:{TAG_KEY[1:-1]})$",
            max_length=132,
            description="Or tag:KEY.",
        ),
    ] = "team",
    of: Annotated[str | None, Query(max_length=1024, description="Only this group.")] = None,
    interval: Literal["day", "hour"] | None = None,
    since: Moment = None,
    until: Moment = None,
    all_teams: bool = False,
    format: Annotated[Literal["json", "csv"], Query(description="CSV has all pages.")] = "json",
    cursor: Annotated[str | None, Query(max_length=32_768, pattern="^[0-9a-f]*$")] = None,
    limit: Limit = 1000,
) -> Response:
    """This month's by default. Every day, or hour, that the times touch counts whole."""
    books, team = oversight(request), caller(request).team_id
    if all_teams:
        caller(request).require("teams:read")
    times = start_of_month() if since is None else since, 2**40 if until is None else until
    span = {"day": DAY, "hour": HOUR}.get(interval or "")
    asked = Question(None if all_teams else team, by, of, span, *times)
    currency = plane(request).host.config.rates.currency
    await books.bring_up_to_date(asked.team_id)

    def described(row: Row) -> dict[str, Any]:
        own = {"team_id": team, "group": row.value, "start": None} | row._asdict()
        own |= {
            "bytes_in": int(row.bytes_in),
            "bytes_out": int(row.bytes_out),
            "currency": currency,
        }
        return {name: own[name] for name in UsageRow.model_fields}

    rows, cursor = await books.ledger.page(asked, cursor, limit)
    if format == "json":
        return answer({"items": [*map(described, rows)], "next_cursor": cursor})

    async def pieces(rows: list[Row], cursor: str | None) -> AsyncGenerator[bytes]:
        yield spreadsheets.heading(columns := list(UsageRow.model_fields))
        while rows:
            yield spreadsheets.lines(columns, map(described, rows))
            rows, cursor = await books.ledger.page(asked, cursor, 1000) if cursor else ([], None)

    return Streamed(pieces(rows, cursor), spreadsheets.MEDIA_TYPE)


@router.get("/usage/allowance", response_model=Allowance)
async def get_allowance(request: Request) -> Response:
    """The limits of the caller's team and key, and how much of each is used."""
    books, who = oversight(request), caller(request)
    over = books.guard.limits_over(who.team_id, who.key_id)
    await books.bring_up_to_date(who.team_id)
    costs, found = await books.ledger.costs(dict.fromkeys(over, who.team_id), start_of_month()), {}
    for key, (_, limits) in over.items():
        stored = await books.storage.held(who.team_id, key) >> 20
        used = Held(**await books.quotas.held(key), storage_mib=stored, spend=costs[key])
        found[key] = Standing(limits=limits, used=used, warning=books.spending.warnings.get(key))
    settings, rates = TeamInfo.of(books.teams.find(who.team_id)), plane(request).host.config.rates
    return answer(
        Allowance(
            settings=settings, team=found[who.team_id], key=found.get(who.key_id or ""), rates=rates
        )
    )
