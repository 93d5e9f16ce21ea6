"""Routes for what sandboxes use now."""

import itertools
import time

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from cloche.api.native.context import Page, Reference, caller, oversight, plane, row_of
from cloche.api.responses import answer
from cloche.control.books.metering import cores_between

router = APIRouter(prefix="/v1", tags=["sandboxes"])
_FRESH = 1


class Sample(BaseModel):
    time: float
    cpu: float = Field(description="Cores in use.")
    memory_bytes: int


class Stats(Sample):
    """Of one that does not run, all is 0 but its bytes."""

    sandbox_id: str
    bytes_in: int
    bytes_out: int
    history: list[Sample] = Field(description="The last minutes, the oldest first.")


def _stats(request: Request, key: str, most: int) -> Stats:
    metering, host = oversight(request).metering, plane(request).host
    readings = list(metering.history.get(key, ()))[-most - 1 :]
    history = [
        Sample(time=now.time, cpu=cores_between(before, now), memory_bytes=now.memory_bytes)
        for before, now in itertools.pairwise(readings)
    ]
    received, sent = host.sandbox(key).traffic if key in host.sandboxes else (0, 0)
    return Stats(
        sandbox_id=key,
        time=readings[-1].time if readings else time.time(),
        cpu=metering.cores_in_use(key),
        memory_bytes=readings[-1].memory_bytes if readings else 0,
        bytes_in=received,
        bytes_out=sent,
        history=history,
    )


@router.get("/stats", response_model=Page[Stats])
async def list_stats(request: Request) -> Response:
    """Of the sandboxes that run, each with a short history."""
    books, team = oversight(request), caller(request).team_id
    keys = [k for k in books.metering.history if (it := books.owners.get(k)) and it.team_id == team]
    await books.metering.read(keys, older_than=_FRESH)
    return answer({"items": [_stats(request, key, 20) for key in keys], "next_cursor": None})


@router.get("/sandboxes/{sandbox}/stats", response_model=Stats)
async def get_stats(request: Request, sandbox: Reference) -> Response:
    """As measured on the host, in the last second. It wakes no sandbox."""
    key = (await row_of(request, sandbox)).id
    await oversight(request).metering.read([key], older_than=_FRESH)
    return answer(_stats(request, key, 1000))
