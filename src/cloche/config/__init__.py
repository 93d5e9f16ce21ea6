"""The operator's settings: config.toml under CLOCHE_HOME."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    IPvAnyAddress,
    ValidationError,
    model_validator,
)

from cloche.config.doors import PreviewSettings, PublishSettings, SshSettings
from cloche.config.fleet import FleetSettings, NodeSettings, StoreSettings
from cloche.config.sections import AbsolutePath, Section, Texts, as_a_list
from cloche.config.sharing import (
    RateCard,
    RetentionSettings,
    ServerSettings,
    SsoSettings,
    TelemetrySettings,
    UsageSettings,
)
from cloche.errors import ConfigError
from cloche.text import decode_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_CONFIG_BYTES = 1 << 20


class DebianSettings(Section):
    mirror: str | None = Field(None, pattern=r"^[A-Za-z][A-Za-z0-9+.-]*:[^\s\"]+$")


class GvisorSettings(Section):
    runsc: AbsolutePath | None = None


class MicrovmSettings(Section):
    qemu: AbsolutePath | None = None
    allow_emulation: bool = False


class PoolSettings(Section):
    size: int = Field(4, ge=0, le=1024)
    images: int = Field(2, ge=0, le=1024)


class LimitSettings(Section):
    memory_overcommit: float = Field(32, gt=0, allow_inf_nan=False)
    processes: int = Field(1024, ge=32, le=30_000)
    output_mib: int = Field(64, ge=8, le=1 << 20)


class NetworkSettings(Section):
    """The gateway checks the rules and the proxy."""

    allow_private: Texts = []
    packages: Texts = []
    proxy: str | None = None
    no_proxy: Texts | None = None
    ca_file: AbsolutePath | None = None
    source_address: Annotated[list[IPvAnyAddress], BeforeValidator(as_a_list)] = []
    max_connections: int = Field(2048, ge=1, le=3000)
    max_mb_per_s: float | None = Field(None, gt=0, allow_inf_nan=False)


Registry = Annotated[str, Field(pattern=r"^([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:\d{1,5})?$")]


class ImageSettings(Section):
    default_registry: Registry | None = None
    plain_http: Annotated[list[Registry], BeforeValidator(as_a_list)] = []
    max_gib: float = Field(32, gt=0, le=4096)
    build_cache_gib: float = Field(20, ge=0, le=1 << 20)


Folders = Annotated[list[AbsolutePath], BeforeValidator(as_a_list)]


class MountSettings(Section):
    read_only: Folders = []
    writable: Folders = []
    teams: Texts = ["default"]


class LifecycleSettings(Section):
    idle_cpu: float = Field(0.15, gt=0, allow_inf_nan=False)
    sleep_under_pressure_after: float = Field(60, ge=0)
    volume_sync_interval: float = Field(300, ge=1)
    keep_events_days: float = Field(30, gt=0, le=36_500)


class TlsSettings(Section):
    certificate: AbsolutePath | None = None
    key: AbsolutePath | None = None


class Config(Section):
    debian: DebianSettings = DebianSettings()
    fleet: FleetSettings | None = None
    gvisor: GvisorSettings = GvisorSettings()
    images: ImageSettings = ImageSettings()
    lifecycle: LifecycleSettings = LifecycleSettings()
    microvm: MicrovmSettings = MicrovmSettings()
    mounts: MountSettings = MountSettings()
    network: NetworkSettings = NetworkSettings()
    node: NodeSettings | None = None
    pool: PoolSettings = PoolSettings()
    previews: PreviewSettings = PreviewSettings()
    publish: PublishSettings = PublishSettings()
    limits: LimitSettings = LimitSettings()
    rates: RateCard = RateCard()
    retention: RetentionSettings = RetentionSettings()
    server: ServerSettings = ServerSettings()
    ssh: SshSettings = SshSettings()
    sso: SsoSettings | None = None
    store: StoreSettings = StoreSettings()
    telemetry: TelemetrySettings = TelemetrySettings()
    tls: TlsSettings = TlsSettings()
    usage: UsageSettings = UsageSettings()

    @property
    def has_doors(self) -> bool:
        """For previews and SSH. A fleet's hosts are reached through its replicas."""
        return not (self.node and self.node.role == "host")

    @model_validator(mode="after")
    def _knows_its_address(self) -> Config:
        if self.sso and not self.server.url:
            raise ValueError("sso needs server.url, for the provider to send people back to")
        return self

    @model_validator(mode="after")
    def _is_a_whole_fleet(self) -> Config:
        if not (self.fleet or self.node):
            return self
        if not (
            self.fleet and self.node and self.store.url and self.previews.port and self.ssh.port
        ):
            raise ValueError("a fleet needs [fleet], [node], store.url, previews.port and ssh.port")
        if self.node.region not in (None, *(each.name for each in self.fleet.regions)):
            raise ValueError(f"fleet.regions has no bucket for the region {self.node.region!r}")
        if self.mounts.read_only or self.mounts.writable:
            raise ValueError("a fleet has no [mounts], since its sandboxes move between hosts")
        return self


def load_config(path: Path) -> Config:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_CONFIG_BYTES + 1)
    except FileNotFoundError:
        return Config()
    except OSError as error:
        raise ConfigError(f"{path} can't be read: {error.strerror}") from error
    if len(raw) > MAX_CONFIG_BYTES:
        raise ConfigError(f"{path} is larger than {MAX_CONFIG_BYTES} bytes")
    try:
        return Config.model_validate(_lower_keys(tomllib.loads(decode_text(raw))))
    except ValidationError as error:
        raise ConfigError(f"{path}: {_describe(error)}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None


def _lower_keys(table: Any) -> Any:
    if not isinstance(table, dict):
        return [*map(_lower_keys, table)] if isinstance(table, list) else table
    lowered: dict[str, Any] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in lowered:
            raise ValueError(f"{key!r} is given twice")
        lowered[name] = _lower_keys(value)
    return lowered


def _reason(message: str) -> str:
    return message.removeprefix("Value error, ")


def _describe(error: ValidationError) -> str:
    return "; ".join(
        ".".join(map(str, each["loc"]))
        + (
            " is not a setting"
            if each["type"] == "extra_forbidden"
            else f": {_reason(each['msg'])}"
        )
        for each in error.errors()
    ).removeprefix(": ")
