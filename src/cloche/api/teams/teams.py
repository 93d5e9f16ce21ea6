"""Routes for teams."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from cloche.api.native import context
from cloche.api.native.context import (
    Cursor,
    IdempotencyKey,
    Limit,
    Page,
    Reference,
    caller,
    oversight,
)
from cloche.api.responses import answer
from cloche.control import paging
from cloche.control.teams.roster import Team, TeamChanges, TeamOptions
from cloche.control.teams.settings import Limits, Retention

router = APIRouter(prefix="/v1/teams", tags=["teams"])


class TeamInfo(BaseModel):
    id: str
    name: str
    limits: Limits
    retention: Retention
    network: str | dict[str, Any] | None = Field(
        description="The ceiling on its sandboxes' policies."
    )
    created: float = Field(description="Seconds since 1970.")

    @classmethod
    def of(cls, team: Team) -> "TeamInfo":
        return cls.model_validate(vars(team) | {"network": team.ceiling and team.ceiling.dump()})


def _answer(request: Request, team: Team, status: int = 200) -> Response:
    caller(request).touch(team.id)
    return answer(TeamInfo.of(team), status)


@router.post("", status_code=201, response_model=TeamInfo)
async def create_team(
    request: Request, options: TeamOptions, idempotency_key: IdempotencyKey = None
) -> Response:
    context.note(request, options)
    return _answer(request, await oversight(request).create_team(options, idempotency_key), 201)


@router.get("", response_model=Page[TeamInfo])
async def list_teams(request: Request, cursor: Cursor = None, limit: Limit = 200) -> Response:
    """In the order of their names."""
    teams = sorted(oversight(request).teams.by_id.values(), key=lambda team: team.name)
    teams, cursor = paging.page_of(teams, lambda team: team.name, cursor, limit)
    return answer({"items": [*map(TeamInfo.of, teams)], "next_cursor": cursor})


@router.get("/{team}", response_model=TeamInfo)
async def get_team(request: Request, team: Reference) -> Response:
    return _answer(request, oversight(request).teams.find(team))


@router.patch("/{team}", response_model=TeamInfo)
async def update_team(request: Request, team: Reference, changes: TeamChanges) -> Response:
    """At once, connections over a new ceiling are cut, and what is past its retention goes."""
    context.note(request, changes)
    return _answer(request, await oversight(request).teams.update(team, changes))


@router.delete("/{team}", status_code=204)
async def delete_team(request: Request, team: Reference) -> Response:
    """Refused while it has anything but keys."""
    await oversight(request).delete_team(team)
    return Response(status_code=204)
