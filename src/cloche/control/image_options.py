"""What a pull, an import, a build and a template may be asked to be."""

from __future__ import annotations

import base64
from typing import Annotated

from pydantic import AfterValidator, Field

from cloche.control.options import (
    Command,
    Environment,
    MachineOptions,
    Name,
    Resources,
    Strict,
    SystemText,
    WithLogins,
)
from cloche.host.imaging.build import BuildOrder

MAX_POOL_SIZE, _MAX_SECRET_BYTES = 1024, 500 << 10


def _in_base64(secrets: dict[str, str]) -> dict[str, str]:
    try:
        size = sum(len(base64.b64decode(each, validate=True)) for each in secrets.values())
    except ValueError:
        raise ValueError("must be base64") from None
    if size > _MAX_SECRET_BYTES:
        raise ValueError(f"must be {_MAX_SECRET_BYTES >> 10} KiB or less in all")
    return secrets


ImageName = Annotated[str, Field(max_length=512)]
Upload = Annotated[str, Field(max_length=64, description="From POST /v1/uploads.")]
PoolSize = Annotated[int, Field(ge=0, le=MAX_POOL_SIZE, description="Restored ahead of demand.")]


class PullOptions(WithLogins):
    reference: ImageName


class ImportOptions(Strict):
    upload: Upload
    name: ImageName | None = Field(None, description="By default the archive's own, if it has one.")
    pick: ImageName | None = Field(None, description="Which of the archive's images.")


class BuildOptions(Resources):
    name: ImageName
    upload: Upload | None = None
    dockerfile: SystemText | None = Field(None, description="Its text, in place of `file`.")
    file: SystemText = Field("Dockerfile", max_length=4096, description="Its path in the upload.")
    ignore: SystemText | None = Field(None, description="In place of the upload's .dockerignore.")
    args: Environment = Field({}, description="Values for ARG.")
    target: str | None = Field(None, max_length=256, description="A stage. By default the last.")
    no_cache: bool = False
    build_secrets: Annotated[dict[str, str], AfterValidator(_in_base64)] = Field(
        {}, max_length=100, repr=False, description="Base64, by id, for --mount=type=secret."
    )

    def order(self, owner: str) -> BuildOrder:
        secrets = {key: base64.b64decode(value) for key, value in self.build_secrets.items()}
        fields = {"dockerfile", "file", "ignore", "args", "target", "no_cache"}
        return BuildOrder(
            owner=owner, secrets=secrets, **{key: getattr(self, key) for key in fields}
        )


class TemplateOptions(MachineOptions):
    name: Name
    start: Command | None = Field(None, description="A shell line, or an argv.")
    ready: Command | None = Field(None, description="It is run until it ends with 0.")
    ready_port: int | None = Field(None, ge=1, le=65535, description="Something listens on it.")
    ready_output: str | None = Field(None, max_length=400, description="`start` has written it.")
    timeout: float = Field(300, gt=0, allow_inf_nan=False, description="Seconds to get ready.")
    pool_size: PoolSize | None = None
