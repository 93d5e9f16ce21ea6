"""What a team or a key may be set to."""

from __future__ import annotations

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field

from cloche.config.sharing import Days, UsageDays
from cloche.control.lifecycle_options import Strict

M = TypeVar("M", bound=BaseModel)
Count = Annotated[int, Field(ge=0, le=10**12)]


class Limits(Strict):
    """Null is no limit."""

    running: Count | None = Field(None, description="Sandboxes that run at once.")
    cpus: Count | None = Field(None, description="The sum of their sizes.")
    memory_mib: Count | None = Field(None, description="The sum of their sizes.")
    storage_mib: Count | None = Field(None, description="As measured on the host's disk.")
    requests_per_minute: Annotated[int, Field(ge=1, le=10**9)] | None = None
    spend: Annotated[float, Field(ge=0, le=1e12)] | None = Field(
        None, description="In a calendar month, UTC, by the rate card."
    )
    spend_warning: Annotated[float, Field(gt=0, le=1)] | None = Field(
        None, description="The share of `spend` at which to warn. By default, 0.8."
    )


class Retention(Strict):
    """Null is the server's setting for the first two, and no limit for the next two."""

    audit_days: Days | None = None
    usage_days: UsageDays | None = None
    snapshot_days: Days | None = None
    output_days: Days | None = Field(None, description="For commands that have ended.")
    zero: bool | None = Field(None, description="Leave nothing of a sandbox that is deleted.")


NO_LIMITS = Limits()


def merged(old: M, changes: M | None) -> M:
    """What `changes` leaves out stays."""
    return old.model_copy(update=changes.model_dump(exclude_unset=True)) if changes else old


def stored(settings: BaseModel) -> dict[str, Any]:
    return settings.model_dump(exclude_none=True)
