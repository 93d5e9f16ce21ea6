"""Routes for events, and for the webhooks that they are sent to."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from cloche.api.native import context
from cloche.api.native.context import Cursor, IdempotencyKey, Limit, Page, caller, plane
from cloche.api.responses import Streamed, answer, line
from cloche.control import paging
from cloche.control.events import Event
from cloche.control.lifecycle import EventState
from cloche.control.options import Strict

router = APIRouter(prefix="/v1", tags=["events"])

About = Annotated[str | None, Query(max_length=128, description="A sandbox's id or name.")]


class WebhookInfo(BaseModel, from_attributes=True):
    id: str
    url: str
    states: list[EventState] | None = Field(description="Null for all.")
    delivered: int = Field(description="The id of the last event that it took.")
    failures: int = Field(description="Of the event that is being sent.")
    last_error: str | None
    created: float = Field(description="Seconds since 1970.")


class NewWebhook(WebhookInfo):
    secret: str = Field(description="For checking signatures. It is shown only now.")


class WebhookOptions(Strict):
    url: str = Field(max_length=2048)
    states: list[EventState] | None = Field(None, min_length=1, max_length=16)


@router.get("/events", response_model=Page[Event])
async def list_events(
    request: Request,
    after: Annotated[int, Query(ge=0, lt=2**63, description="An event's id.")] = 0,
    sandbox: About = None,
    cursor: Cursor = None,
    limit: Limit = 1000,
) -> Response:
    """The oldest first."""
    after = paging.number_in(cursor) if cursor else after
    await (events := plane(request).events).check_cursor(after)
    found = await events.page(caller(request).team_id, after, sandbox, limit + 1)
    items, last = paging.cut(found, limit, lambda each: each.id)
    return answer({"items": items, "next_cursor": last})


@router.get(
    "/events/stream",
    response_class=Response,
    responses=context.streams(
        "One JSON object to a line, by `type`. First `ready`, with its starting `after`. "
        "Then each `event`, with the fields of an Event. Blank lines keep the connection alive."
    ),
)
async def follow_events(
    request: Request,
    after: Annotated[int | None, Query(ge=0, lt=2**63, description="Default: the latest.")] = None,
    sandbox: About = None,
) -> Response:
    """It has no end. After a break, ask again with the last id that was seen."""
    events = plane(request).events
    await events.check_cursor(start := await events.latest() if after is None else after)

    async def lines() -> AsyncGenerator[bytes]:
        yield line({"type": "ready", "after": start})
        following = events.follow(caller(request).team_id, start, sandbox)
        async with contextlib.aclosing(following):
            async for event in following:
                yield line({"type": "event"} | event.model_dump())

    return Streamed(lines())


@router.post("/webhooks", status_code=201, response_model=NewWebhook)
async def create_webhook(
    request: Request, options: WebhookOptions, idempotency_key: IdempotencyKey = None
) -> Response:
    """It is sent the events from now on."""
    how = (options.url, options.states, idempotency_key)
    row, secret = await plane(request).webhooks.create(caller(request), *how)
    return answer(WebhookInfo.model_validate(row).model_dump() | {"secret": secret}, 201)


@router.get("/webhooks", response_model=Page[WebhookInfo])
async def list_webhooks(request: Request, cursor: Cursor = None, limit: Limit = 200) -> Response:
    """The oldest first."""
    rows, cursor = await plane(request).webhooks.registry.page(caller(request), cursor, limit)
    return answer({"items": [*map(WebhookInfo.model_validate, rows)], "next_cursor": cursor})


@router.get("/webhooks/{webhook}", response_model=WebhookInfo)
async def get_webhook(request: Request, webhook: str) -> Response:
    row = await plane(request).webhooks.registry.find(caller(request), webhook)
    return answer(WebhookInfo.model_validate(row))


@router.delete("/webhooks/{webhook}", status_code=204)
async def delete_webhook(request: Request, webhook: str) -> Response:
    registry = plane(request).webhooks.registry
    await registry.delete((await registry.find(caller(request), webhook)).id)
    return Response(status_code=204)
