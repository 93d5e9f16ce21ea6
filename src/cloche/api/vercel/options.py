"""What a named sandbox may be asked to be."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field

from cloche.api.vercel.bodies import (
    DAY_MS,
    DEFAULT_PROJECT,
    REGION,
    Body,
    Expiration,
    Milliseconds,
    Name,
    Project,
)
from cloche.api.vercel.policies import NetworkPolicy
from cloche.api.vercel.refusals import Refusal, unsupported
from cloche.control.access import Caller
from cloche.control.options import Environment, SystemText, Tags

MAX_TIMEOUT, MAX_PORTS, MAX_MOUNTS = DAY_MS, 15, 4
Url = Annotated[SystemText, Field(pattern=r"^https?://\S+$", max_length=8192)]
Word = Annotated[SystemText, Field(max_length=8192)]
_ONE_REGION = f"this server is one region, {REGION!r}"


def check_region(region: str | None) -> None:
    if region not in (None, REGION):
        raise unsupported(f"the region {str(region)[:40]!r}", _ONE_REGION)


def check_timeout(milliseconds: float) -> None:
    if milliseconds > MAX_TIMEOUT:
        raise Refusal(400, "sandbox_timeout_invalid", "a session can last 24 hours at most")


class Resources(Body):
    vcpus: int | None = Field(None, ge=1, le=1024)
    memory: int | None = Field(None, ge=128, le=1 << 24)


class Retention(Body):
    count: int = Field(ge=1, le=100)
    expiration: Expiration | None = None
    delete_evicted: bool = True


class Mount(Body):
    drive: str = Field(max_length=128)
    mode: Literal["read-write", "snapshot", "read-only"] = "read-write"


class GitSource(Body):
    type: Literal["git"]
    url: Url
    depth: int | None = Field(None, ge=1, le=2**31 - 1)
    revision: Annotated[Word, Field(pattern=r"^[^-\s]\S*$")] | None = None
    username: Word | None = None
    password: Word | None = Field(None, repr=False)


class TarballSource(Body):
    type: Literal["tarball"]
    url: Url


class SnapshotSource(Body):
    type: Literal["snapshot"]
    snapshot_id: str = Field(max_length=128)


class Settings(Body):
    """What is left out is the default, or stays as it is."""

    ports: list[Annotated[int, Field(ge=1, le=65535)]] | None = Field(None, max_length=MAX_PORTS)
    timeout: Milliseconds | None = None
    resources: Resources | None = None
    persistent: bool | None = None
    network_policy: NetworkPolicy | None = None
    env: Environment | None = None
    tags: Tags | None = None
    mounts: dict[str, Mount] | None = Field(None, max_length=MAX_MOUNTS)
    snapshot_expiration: Expiration | None = None
    keep_last_snapshots: Retention | None = None
    region: str | None = None
    failover_regions: Any = None
    network_id: Any = None
    credentials: Any = None
    expiry_notification_lead_time: Any = None

    def check(self, caller: Caller) -> None:
        check_region(self.region)
        check_timeout(self.timeout or 0)
        for name, given, why in (
            ("failoverRegions", self.failover_regions, _ONE_REGION),
            ("networkId", self.network_id, "it names a private network of Vercel's"),
            ("credentials", self.credentials, "Vercel holds them. Inject a header instead"),
            (
                "expiryNotificationLeadTime",
                self.expiry_notification_lead_time,
                "no webhook is sent before a session ends",
            ),
        ):
            if given not in (None, [], {}):
                raise unsupported(f"the option {name!r}", why)
        if self.keep_last_snapshots:
            caller.require("snapshots:write")


class Changes(Settings):
    current_snapshot_id: str | None = Field(None, max_length=128)


class ForkOptions(Settings):
    name: Name | None = None
    image: str | None = Field(None, min_length=1, max_length=4096)
    interactive: bool = Field(True, alias="__interactive", description="Every session is.")


class CreateOptions(ForkOptions):
    project_id: Project = DEFAULT_PROJECT
    runtime: str | None = Field(None, max_length=64)
    source: (
        Annotated[GitSource | TarballSource | SnapshotSource, Field(discriminator="type")] | None
    ) = None
