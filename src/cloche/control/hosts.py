"""A fleet's servers, as an operator sees them. A server that is alone lists none."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, Field

from cloche.errors import HostNotFoundError

State = Literal["ready", "draining", "drained", "restarting", "silent", "lost"]


class HostInfo(BaseModel):
    id: str
    name: str
    role: Literal["host", "replica"]
    state: State
    region: str | None
    labels: dict[str, str]
    address: str
    version: str
    isolations: list[str]
    cpus: int
    memory_mib: int
    free_memory_mib: int
    running: int
    sandboxes: int = Field(description="In any state.")
    cache_bytes: int = Field(description="Of what the bucket has too.")
    fetched_bytes: int = Field(description="From the bucket, since the server started.")
    last_seen: float = Field(description="Seconds since 1970.")
    stuck: str | None = Field(description="Why a drain can't go on.")


class Hosts:
    async def all(self) -> list[HostInfo]:
        return []

    async def find(self, reference: str) -> HostInfo:
        for each in await self.all():
            if reference.strip().lower() in (each.id, each.name):
                return each
        raise HostNotFoundError(f"there is no host {reference[:80]!r}")

    async def set_draining(self, reference: str, drains: bool) -> HostInfo:
        return await self.find(reference)

    async def forget(self, reference: str) -> None:
        await self.find(reference)
