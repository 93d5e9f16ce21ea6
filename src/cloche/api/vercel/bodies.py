"""What all the bodies of Vercel's requests have in common."""

from __future__ import annotations

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

DAY_MS = 86_400_000
Milliseconds = Annotated[float, Field(gt=0, le=3660 * DAY_MS)]
Expiration = Annotated[float, Field(ge=0, le=3660 * DAY_MS, description="Zero is never.")]
Project = Annotated[str, Field(pattern=r"^[\w.-]+$", max_length=128)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-][A-Za-z0-9._-]*$", max_length=128)]
REGION, DEFAULT_PROJECT = "iad1", "prj_cloche"
"""The region is the one that Vercel's clients assume. Here it stands for this server."""


class Body(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, alias_generator=to_camel, populate_by_name=True
    )
