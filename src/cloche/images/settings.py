"""What an image says besides its files: the `config` of the OCI image specification."""

from __future__ import annotations

import json
import re
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from cloche.errors import BadImageError, LimitError

_MAX_BYTES, _MAX_ENV_BYTES = 1 << 20, 128 << 10


class Settings(BaseModel):
    """OCI's own spelling of the names is read too."""

    model_config = ConfigDict(populate_by_name=True)

    user: str = Field("", validation_alias="User")
    usual_user: str = Field("root", description="Whom commands run as, if there is no `user`.")
    workdir: str = Field("", validation_alias="WorkingDir")
    env: dict[str, str] = Field({}, validation_alias="Env")
    entrypoint: list[str] = Field([], validation_alias="Entrypoint")
    cmd: list[str] = Field([], validation_alias="Cmd")
    shell: list[str] = Field([], validation_alias="Shell")
    labels: dict[str, str] = Field({}, validation_alias="Labels")
    ports: list[str] = Field([], validation_alias="ExposedPorts")
    volumes: list[str] = Field([], validation_alias="Volumes")
    healthcheck: list[str] = Field([], validation_alias="Healthcheck")
    stop_signal: str = Field("", validation_alias="StopSignal")
    on_build: list[str] = Field([], validation_alias="OnBuild")

    @model_validator(mode="before")
    @classmethod
    def _null_is_unsaid(cls, given: Any) -> Any:
        return {k: v for k, v in given.items() if v} if isinstance(given, dict) else given or {}

    @field_validator("env", mode="before")
    @classmethod
    def _from_pairs(cls, given: Any) -> Any:
        if not isinstance(given, list):
            return given
        pairs = (str(each).partition("=") for each in given)
        return {name: value for name, equals, value in pairs if name and equals}

    @field_validator("ports", "volumes", mode="before")
    @classmethod
    def _from_a_set(cls, given: Any) -> Any:
        return list(given) if isinstance(given, dict) else given

    @field_validator("healthcheck", mode="before")
    @classmethod
    def _its_command(cls, given: Any) -> Any:
        return given.get("Test") or [] if isinstance(given, dict) else given

    def check(self) -> None:
        env = [f"{name}={value}" for name, value in self.env.items()]
        if sum(map(len, env)) > _MAX_ENV_BYTES or len(json.dumps(self.model_dump())) > _MAX_BYTES:
            raise LimitError("the image's ENV is over 128 KiB, or all its settings over 1 MiB")
        for text in (self.user, self.workdir, *env, *self.entrypoint, *self.cmd):
            if re.search("[\0\ud800-\udc7f\udd00-\udfff]", text):
                raise BadImageError(f"the image's setting {text[:80]!r} is not valid text")


def built_in() -> Settings:
    return Settings(usual_user="user")
