"""What a session is made from, and what a later process needs to take it up."""

from __future__ import annotations

from typing import Any, Literal

from agents.sandbox.session import BaseSandboxClientOptions, SandboxSessionState
from pydantic import ConfigDict


class ClocheSandboxClientOptions(BaseSandboxClientOptions):
    """All but the last two are create()'s. With `pause_on_exit` the sandbox outlasts its run."""

    model_config = ConfigDict(extra="forbid")

    type: Literal["cloche"] = "cloche"
    image: str | None = None
    template: str | None = None
    engine: str | None = None
    cpus: int | None = None
    memory_mib: int | None = None
    disk_mib: int | None = None
    network: str | dict[str, Any] | None = None
    secrets: list[str] | None = None
    lifetime: float | None = None
    idle_timeout: float | None = None
    queue_timeout: float | None = None
    exposed_ports: tuple[int, ...] = ()
    pause_on_exit: bool = False

    def create_options(self) -> dict[str, Any]:
        options: dict[str, Any] = self.model_dump(exclude={"exposed_ports", "pause_on_exit"})
        # The base class writes it, whatever is excluded.
        del options["type"]
        return options


class ClocheSandboxSessionState(SandboxSessionState):
    type: Literal["cloche"] = "cloche"
    format: Literal[1] = 1
    sandbox_id: str | None = None
    options: ClocheSandboxClientOptions
