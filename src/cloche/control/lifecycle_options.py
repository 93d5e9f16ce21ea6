"""How long a sandbox lasts, how it is looked after, and what it has mounted."""

from __future__ import annotations

import time
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_CENTURY = 100 * 365 * 86400
MAX_KEPT = 1000


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


def _false_is_none(value: object) -> object:
    return None if value is False or value in ([], {}) else value


Seconds = Annotated[float, Field(gt=0, le=_CENTURY, allow_inf_nan=False)]
Unsaid = BeforeValidator(_false_is_none)


class AutoSnapshots(Strict):
    interval: float = Field(ge=1, le=_CENTURY, description="Seconds of running between two.")
    keep: int = Field(10, ge=1, le=MAX_KEPT, description="How many of the newest stay.")
    max_age: Seconds | None = Field(None, description="Seconds after which each goes.")
    memory: bool = True


def _a_number_is_the_interval(value: Any) -> object:
    return {"interval": value} if type(value) in (int, float) else _false_is_none(value)


class Upkeep(Strict):
    """These can be changed later too. Null, or false, is none."""

    lifetime: Annotated[Seconds | None, Unsaid] = Field(None, description="Seconds from now.")
    on_expiry: Literal["delete", "stop", "pause"] = Field(
        "delete", description="What happens then."
    )
    idle_timeout: Annotated[Seconds | None, Unsaid] = Field(
        None, description="Seconds of idleness after which it is paused."
    )
    auto_snapshots: Annotated[AutoSnapshots | None, BeforeValidator(_a_number_is_the_interval)] = (
        Field(None, description="A number alone is the interval.")
    )

    def upkeep_columns(self) -> dict[str, object]:
        """For those that were given."""
        values = self.model_dump(include=self.model_fields_set & set(Upkeep.model_fields))
        if "lifetime" in values:
            values["expires_at"] = (seconds := values.pop("lifetime")) and time.time() + seconds
        return values


class MountOptions(Strict):
    volume: str | None = Field(None, max_length=128, description="A volume's id or name.")
    folder: str | None = Field(None, max_length=4096, description="A path on the server's host.")
    read_only: bool | None = Field(None, description="The default is true for a folder alone.")


class CopyOptions(MountOptions):
    """The volume as it was last saved. The sandbox does not hold it, so it can have a writer."""


def _a_name_is_a_volume(value: Any) -> object:
    return {"volume": value} if isinstance(value, str) else value


Mounts = Annotated[
    dict[str, Annotated[MountOptions, BeforeValidator(_a_name_is_a_volume)]] | None, Unsaid
]


class ResumeOptions(Strict):
    """Any of these needs a sandbox that is stopped."""

    cpus: int | None = Field(None, ge=1)
    memory_mib: int | None = Field(None, ge=128)
    disk_mib: int | None = Field(None, ge=16)
    engine: str | None = Field(None, max_length=64)
    init: Literal["systemd", "none"] | None = None
