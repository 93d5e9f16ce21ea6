"""Where previews, SSH and published ports listen."""

from __future__ import annotations

import ipaddress
import re
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyAddress,
    IPvAnyNetwork,
    model_validator,
)

from cloche.config.sections import AbsolutePath, Section, as_a_list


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


class DoorSettings(Section):
    """With no `address` it is loopback, and with no `port` a free one that is remembered."""

    address: Annotated[list[IPvAnyAddress], BeforeValidator(as_a_list)] = []
    port: Port | None = None


class PreviewSettings(DoorSettings):
    domain: Annotated[str, AfterValidator(_domain)] = "localhost"
    certificate: AbsolutePath | None = None
    key: AbsolutePath | None = None
    local_ca: bool = False
    behind_proxy: bool = False
    allow_plain_http: bool = False
    e2b_api: bool = False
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


class PublishSettings(Section):
    ports: PortRange | None = None
    address: IPvAnyAddress = ipaddress.IPv4Address("127.0.0.1")
    host: HostName | None = None
    pool: Annotated[list[IPvAnyNetwork], BeforeValidator(as_a_list)] = []
