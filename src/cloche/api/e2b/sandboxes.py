"""Finding sandboxes, and what they use."""

from __future__ import annotations

import contextlib
import datetime
import itertools
from typing import Annotated, Literal
from urllib.parse import parse_qsl, unquote

from fastapi import APIRouter, Query, Request, Response

from cloche.api.e2b import API, descriptions, extras
from cloche.api.e2b.context import NextToken, PageSize, live_row, moment, page
from cloche.api.e2b.extras import Extras
from cloche.api.native.context import caller, entrances, oversight, plane, sandbox_as_it_is
from cloche.api.responses import answer
from cloche.control import paging
from cloche.control.books.metering import cores_between
from cloche.control.store import Row
from cloche.errors import ClocheError, InvalidArgumentError
from cloche.host.detailed_files import DetailedFiles

router = APIRouter(prefix=API)
_STATES, _READ_AT_ONCE = ("running", "paused"), 200


def _states(given: list[str]) -> set[str]:
    states = {each for text in given for each in text.split(",")}
    if unknown := states - {*_STATES}:
        raise InvalidArgumentError(f"there is no state {min(unknown)[:80]!r}")
    return states or {*_STATES}


@router.get("/v2/sandboxes")
async def e2b_list_sandboxes(
    request: Request,
    metadata: str = "",
    state: Annotated[list[str] | None, Query()] = None,
    order: Literal["asc", "desc"] = "desc",
    started_after: Annotated[datetime.datetime | None, Query(alias="startedAfter")] = None,
    template: str | None = None,
    limit: PageSize = 100,
    next_token: NextToken = None,
) -> Response:
    control, who, states = plane(request), caller(request), _states(state or [])
    # The clients escape each name and value twice.
    wanted = {unquote(k): unquote(v) for k, v in parse_qsl(metadata, keep_blank_values=True)}
    since = started_after.timestamp() if started_after else 0

    def fits(row: Row, more: Extras) -> bool:
        return (
            _STATES[extras.is_paused(row)] in states
            and row.created >= since
            and template in (None, more.alias, descriptions.template_of(row, more))
            and wanted.items() <= (row.tags | more.metadata).items()
        )

    found: list[tuple[Row, Extras]] = []
    alive, tags = ["running", "paused", "stopped"], extras.split_metadata(wanted)[0]
    while True:
        rows, next_token = await control.sandboxes.search(
            who, tags, alive, next_token, _READ_AT_ONCE, order == "desc"
        )
        pairs = zip(rows, await extras.of_all(control, who, rows), strict=True)
        found += [each for each in pairs if fits(*each)]
        if len(found) > limit or not next_token:
            break
    shown, last = paging.cut(found, limit, lambda each: each[0].id)
    return page([descriptions.listed(request, *each) for each in shown], last)


@router.get("/sandboxes/{sandbox}")
async def e2b_get_sandbox(request: Request, sandbox: str) -> Response:
    row = await live_row(request, sandbox)
    more = await extras.of(plane(request), caller(request), row)
    return answer(descriptions.in_detail(request, row, more))


@router.get("/sandboxes/{sandbox}/metrics")
async def e2b_get_metrics(
    request: Request, sandbox: str, start: int = 0, end: int | None = None
) -> Response:
    """The host measures CPU and memory. Only the guest knows its disk, and only as it is now."""
    row, metering = await live_row(request, sandbox), oversight(request).metering
    await metering.read([row.id], older_than=0.2)
    readings, disk_used = list(metering.history.get(row.id, ())), 0
    with contextlib.suppress(ClocheError):
        if (box := await sandbox_as_it_is(request, row.id)).is_awake:
            disk_used = await DetailedFiles(box.guest.channel, None).disk_used()
    sizes = {"cpuCount": row.cpus, "memTotal": row.memory_mib << 20, "memCache": 0}
    sizes |= {"diskTotal": row.disk_mib << 20, "diskUsed": disk_used}
    return answer(
        [
            {
                "timestamp": moment(int(now.time)),
                "timestampUnix": int(now.time),
                "cpuUsedPct": round(min(100, 100 * cores_between(before, now) / row.cpus), 2),
                "memUsed": now.memory_bytes,
                **sizes,
            }
            for before, now in itertools.pairwise(readings)
            if start <= int(now.time) and (end is None or int(now.time) <= end)
        ]
    )


@router.get("/set-up")
async def e2b_get_set_up(request: Request) -> Response:
    """Not E2B's own: what `cloche env e2b` needs."""
    door = entrances(request).previews
    return answer({"domain": door.open().authority, "authority": door.own_authority()})
