"""PostgreSQL in place of SQLite, what a fleet's servers share, and what each has of its own."""

from __future__ import annotations

import re
import socket
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from cloche.config.doors import HostName
from cloche.config.sections import AbsolutePath, Section

WORD = r"[a-z0-9][a-z0-9._-]{0,62}"
OWN_LABELS = ("host", "arch")


def _lowered(given: object) -> object:
    return given.strip().lower() or None if isinstance(given, str) else given


def _word(text: str) -> str:
    if not re.fullmatch(WORD, text):
        raise ValueError("must be up to 63 letters, digits, '.', '_' and '-'")
    return text


def _pairs(given: object) -> object:
    """Not a table, whose keys would have their dashes changed as those of settings do."""
    if not isinstance(given, str | list):
        raise ValueError('must be a list, such as ["disk=nvme"]')
    texts = [str(each) for each in (given.split(",") if isinstance(given, str) else given)]
    pairs = [each.partition("=") for each in texts if each.strip()]
    if wrong := [key for key, equals, _ in pairs if not equals or _lowered(key) in OWN_LABELS]:
        raise ValueError(f"{wrong[0].strip()!r} is not KEY=VALUE, or is a key that Cloche gives")
    return {key: value for key, _, value in pairs}


def _postgresql(url: SecretStr) -> SecretStr:
    if not url.get_secret_value().strip().lower().startswith(("postgresql://", "postgres://")):
        raise ValueError("must be a URL that starts with postgresql://")
    return SecretStr(url.get_secret_value().strip())


Word = Annotated[str, BeforeValidator(_lowered), AfterValidator(_word)]
Region = Annotated[Word | None, BeforeValidator(_lowered)]


class StoreSettings(Section):
    url: Annotated[SecretStr, AfterValidator(_postgresql)] | None = None


class BucketSettings(Section):
    """With no keys, those of the environment or of the machine's role are used."""

    bucket: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{1,254}$")
    prefix: str = Field("", pattern=r"^[A-Za-z0-9._/-]{0,200}$")
    endpoint: str | None = Field(None, pattern=r"^https?://[!-~]+$")
    aws_region: str | None = None
    access_key: str | None = None
    secret_key: SecretStr | None = None


class RegionSettings(BucketSettings):
    name: Word


class FleetSettings(Section):
    storage: BucketSettings
    regions: list[RegionSettings] = []
    lease_seconds: float = Field(30, ge=4, le=3600)
    restart_seconds: float = Field(300, ge=0, le=86_400)
    cache_gib: float = Field(50, ge=0, le=1 << 20)

    @model_validator(mode="after")
    def _each_once(self) -> FleetSettings:
        if len({each.name for each in self.regions}) < len(self.regions):
            raise ValueError("a region is given twice")
        return self


class NodeSettings(Section):
    """It listens for the fleet's other servers on `port`, and on the one after."""

    role: Annotated[Literal["host", "replica"], BeforeValidator(_lowered)]
    keys: AbsolutePath
    address: HostName
    port: int = Field(7430, ge=1, le=65534)
    name: Word = Field(default_factory=socket.gethostname, validate_default=True)
    region: Region = None
    labels: Annotated[dict[Word, Word], BeforeValidator(_pairs)] = Field({}, max_length=64)
    cgroup: Word | None = None
