"""The operator's settings: config.toml under CLOCHE_HOME."""

from __future__ import annotations

import ipaddress
import re
import sys
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    IPvAnyAddress,
    IPvAnyNetwork,
    ValidationError,
    model_validator,
)

from cloche.errors import ConfigError
from cloche.text import decode_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_CONFIG_BYTES = 1 << 20


def _absolute(path: Path) -> Path:
    if not path.expanduser().is_absolute():
        raise ValueError("must be an absolute path")
    return path.expanduser()


AbsolutePath = Annotated[Path, AfterValidator(_absolute)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class DebianSettings(_Section):
    mirror: str | None = Field(None, pattern=r"^[A-Za-z][A-Za-z0-9+.-]*:[^\s\"]+$")


class GvisorSettings(_Section):
    runsc: AbsolutePath | None = None


class MicrovmSettings(_Section):
    qemu: AbsolutePath | None = None
    allow_emulation: bool = False


class PoolSettings(_Section):
    size: int = Field(4, ge=0, le=1024)
    images: int = Field(2, ge=0, le=1024)


class LimitSettings(_Section):
    memory_overcommit: float = Field(32, gt=0, allow_inf_nan=False)
    processes: int = Field(1024, ge=32, le=30_000)
    output_mib: int = Field(64, ge=8, le=1 << 20)


def _as_a_list(given: object) -> object:
    return [given] if isinstance(given, str) else given


Texts = Annotated[list[str], BeforeValidator(_as_a_list)]


class NetworkSettings(_Section):
    """The gateway checks the rules and the proxy."""

    allow_private: Texts = []
    packages: Texts = []
    proxy: str | None = None
    no_proxy: Texts | None = None
    ca_file: AbsolutePath | None = None
    source_address: Annotated[list[IPvAnyAddress], BeforeValidator(_as_a_list)] = []
    max_connections: int = Field(2048, ge=1, le=3000)
    max_mb_per_s: float | None = Field(None, gt=0, allow_inf_nan=False)


Registry = Annotated[str, Field(pattern=r"^([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:\d{1,5})?$")]


class ImageSettings(_Section):
    default_registry: Registry | None = None
    plain_http: Annotated[list[Registry], BeforeValidator(_as_a_list)] = []
    max_gib: float = Field(32, gt=0, le=4096)
    build_cache_gib: float = Field(20, ge=0, le=1 << 20)


Folders = Annotated[list[AbsolutePath], BeforeValidator(_as_a_list)]


class MountSettings(_Section):
    read_only: Folders = []
    writable: Folders = []


class LifecycleSettings(_Section):
    idle_cpu: float = Field(0.15, gt=0, allow_inf_nan=False)
    sleep_under_pressure_after: float = Field(60, ge=0)
    volume_sync_interval: float = Field(300, ge=1)
    keep_events_days: float = Field(30, gt=0, le=36_500)


class TlsSettings(_Section):
    certificate: AbsolutePath | None = None
    key: AbsolutePath | None = None


def _domain(text: str) -> str:
    name = text.lower().removeprefix("*.").strip(".")
    label = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
    if len(name) > 200 or not re.fullmatch(rf"({label}\.)*(?![0-9]+$){label}", name):
        raise ValueError("must be a domain in ASCII, such as preview.example.com")
    return name


def _port_range(given: object) -> object:
    if isinstance(given, (str, int)):
        if not (found := re.fullmatch(r"\s*(\d{1,5})\s*(?:-\s*(\d{1,5})\s*)?", str(given))):
            raise ValueError('must be a range, such as "20000-20999"')
        return int(found[1]), int(found[2] or found[1])
    return given


def _ascending(ends: tuple[int, int]) -> tuple[int, int]:
    if ends[0] > ends[1]:
        raise ValueError("must begin with its lowest port")
    return ends


Port = Annotated[int, Field(ge=1, le=65535)]
PortRange = Annotated[tuple[Port, Port], BeforeValidator(_port_range), AfterValidator(_ascending)]
Timeout = Annotated[float, Field(gt=0, le=86_400)]
HostName = Annotated[str, Field(pattern=r"^[A-Za-z0-9:][A-Za-z0-9.:-]{0,252}$")]


class DoorSettings(_Section):
    """With no `address` it is loopback, and with no `port` a free one that is remembered."""

    address: Annotated[list[IPvAnyAddress], BeforeValidator(_as_a_list)] = []
    port: Port | None = None


class PreviewSettings(DoorSettings):
    domain: Annotated[str, AfterValidator(_domain)] = "localhost"
    certificate: AbsolutePath | None = None
    key: AbsolutePath | None = None
    local_ca: bool = False
    behind_proxy: bool = False
    allow_plain_http: bool = False
    head_timeout: Timeout = 30
    stall_timeout: Timeout = 300

    @model_validator(mode="after")
    def _is_safe(self) -> PreviewSettings:
        if bool(self.certificate) != bool(self.key):
            raise ValueError("TLS needs both a certificate and its key")
        if self.certificate and self.local_ca:
            raise ValueError("give a certificate or local_ca, not both")
        if self.behind_proxy and not self.port:
            raise ValueError("behind_proxy needs a port for the proxy to use")
        is_covered = self.certificate or self.local_ca or self.behind_proxy or self.allow_plain_http
        if not (is_covered or all(each.is_loopback for each in self.address)):
            raise ValueError(
                "plain HTTP off loopback would show links to the network: "
                "give a certificate, local_ca, behind_proxy or allow_plain_http"
            )
        return self


class SshSettings(DoorSettings):
    host: HostName | None = None


class PublishSettings(_Section):
    ports: PortRange | None = None
    address: IPvAnyAddress = ipaddress.IPv4Address("127.0.0.1")
    host: HostName | None = None
    pool: Annotated[list[IPvAnyNetwork], BeforeValidator(_as_a_list)] = []


class Config(_Section):
    debian: DebianSettings = DebianSettings()
    gvisor: GvisorSettings = GvisorSettings()
    images: ImageSettings = ImageSettings()
    lifecycle: LifecycleSettings = LifecycleSettings()
    microvm: MicrovmSettings = MicrovmSettings()
    mounts: MountSettings = MountSettings()
    network: NetworkSettings = NetworkSettings()
    pool: PoolSettings = PoolSettings()
    previews: PreviewSettings = PreviewSettings()
    publish: PublishSettings = PublishSettings()
    limits: LimitSettings = LimitSettings()
    ssh: SshSettings = SshSettings()
    tls: TlsSettings = TlsSettings()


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


def _lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    lowered: dict[str, Any] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in lowered:
            raise ValueError(f"{key!r} is given twice")
        lowered[name] = _lower_keys(value) if isinstance(value, dict) else value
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
    )
