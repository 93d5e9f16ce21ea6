"""Routes for the coding agents that a team can run."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from cloche.api.native.context import Page, caller, plane
from cloche.api.responses import answer
from cloche.control.agent_definitions import BUILT_IN, Definition
from cloche.control.options import Name

router = APIRouter(prefix="/v1/agents", tags=["agents"])


class DefinitionInfo(Definition):
    name: str
    built_in: bool


def _info(name: str, definition: Definition) -> dict[str, object]:
    return {"name": name, "built_in": definition is BUILT_IN.get(name), **definition.model_dump()}


@router.get("", response_model=Page[DefinitionInfo])
async def list_agent_definitions(request: Request) -> Response:
    known = BUILT_IN | await plane(request).agents.own(caller(request))
    return answer({"items": [_info(it, known[it]) for it in sorted(known)], "next_cursor": None})


@router.get("/{agent}", response_model=DefinitionInfo)
async def get_agent_definition(request: Request, agent: str) -> Response:
    return answer(_info(agent, await plane(request).agents.find(caller(request), agent)))


@router.put("/{agent}", response_model=DefinitionInfo)
async def register_agent(
    request: Request, agent: Annotated[Name, Path()], definition: Definition
) -> Response:
    """In place of any of that name. Those that have been started keep the old definition."""
    await plane(request).agents.register(caller(request), agent, definition)
    return answer(_info(agent, definition))


@router.delete("/{agent}", status_code=204)
async def unregister_agent(request: Request, agent: str) -> Response:
    await plane(request).agents.unregister(caller(request), agent)
    return Response(status_code=204)
