"""What a sample's sandbox is made from."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from cloche.integrations.frameworks.sandboxes import OPEN_NETWORK

_NOT_FOR_CREATE = {"dockerfile", "context", "build_network", "user", "cwd", "command", "entrypoint"}


class ClocheConfig(BaseModel):
    """Options that create() has too mean the same here, but the network is "none" by default.

    `dockerfile` is built in `context`, or else in its own folder, under `build_network`. `user`
    and `cwd` are the commands' defaults. If `command` or `entrypoint` is given, they start in the
    background, in place of the image's CMD and ENTRYPOINT.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    image: str | None = None
    template: str | None = None
    snapshot: str | None = None
    dockerfile: str | None = None
    context: str | None = None
    build_network: str | dict[str, Any] = OPEN_NETWORK
    engine: str | None = None
    cpus: int | None = None
    memory_mib: int | None = None
    disk_mib: int | None = None
    network: str | dict[str, Any] = "none"
    secrets: list[str] | None = None
    env: dict[str, str] | None = None
    lifetime: float | None = None
    queue_timeout: float | None = None
    user: str | None = None
    cwd: str | None = None
    command: list[str] | None = None
    entrypoint: list[str] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> ClocheConfig:
        sources = ("image", "template", "snapshot", "dockerfile")
        if len(given := [name for name in sources if getattr(self, name)]) > 1:
            raise ValueError(f"give only one of {' and '.join(given)}")
        if self.context and not self.dockerfile:
            raise ValueError("context needs a dockerfile")
        return self

    def __hash__(self) -> int:
        """Inspect keeps configurations in sets, and dicts have no hash."""
        return hash((self.image, self.template, self.snapshot, self.dockerfile))

    def create_options(self) -> dict[str, Any]:
        return self.model_dump(exclude=_NOT_FOR_CREATE, exclude_none=True)
