"""What becomes of the rows of a host that no longer has their sandboxes."""

from __future__ import annotations

import sqlalchemy as sa

from cloche.control import schema
from cloche.control.fleet.tally import UNRESERVED
from cloche.control.sandbox_rows import SandboxRows
from cloche.control.schema import NOWHERE
from cloche.control.store import Row

HOST_LOST = "host_lost"
BOXES = schema.sandboxes.c
RESTS = BOXES.state.in_(("paused", "stopped"))


def _detail(host_id: str) -> str:
    return f"its host was {host_id}"


async def give_up(
    rows: SandboxRows, host_id: str, *conditions: sa.ColumnElement[bool]
) -> list[Row]:
    """Returns those that have failed for it. One that rests in the bucket loses nothing."""
    its, lost = (BOXES.host_id == host_id, *conditions), {"host_id": NOWHERE}
    await rows.reassign(
        *its,
        (RESTS & BOXES.is_stored) | BOXES.state.in_(("failed", "deleting")),
        **UNRESERVED,
        **lost,
    )
    await rows.reassign(
        *its, BOXES.state == "creating", state="deleting", **rows.never_made, **lost
    )
    why = {"state_reason": HOST_LOST, "end_reason": HOST_LOST, "end_detail": _detail(host_id)}
    return await rows.reassign(*its, state="failed", is_stored=False, **why, **lost)


async def reclaim(rows: SandboxRows, host_id: str, key: str) -> bool:
    """For a host that has come back with a sandbox that no other has had meanwhile."""
    untouched = (
        BOXES.host_id == NOWHERE,
        BOXES.state == "failed",
        BOXES.end_detail == _detail(host_id),
    )
    values = {
        "state": "running",
        "state_reason": "host_returned",
        "end_reason": None,
        "end_detail": None,
    }
    return bool(await rows.reassign(BOXES.id == key, *untouched, host_id=host_id, **values))
