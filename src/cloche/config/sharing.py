"""The settings of a server that teams share: its address, sign-on, prices and records."""

from __future__ import annotations

import ipaddress
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, IPvAnyNetwork

from cloche.config.sections import AbsolutePath, Section, Texts, as_a_list


def _web_address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must start with http:// or https://, and name a host")
    if parts.query or parts.fragment or parts.username or not text.isascii():
        raise ValueError("must be in ASCII, with no user, query or fragment")
    return text


def _origin(text: str) -> str:
    if (parts := urlsplit(_web_address(text))).path.strip("/"):
        raise ValueError("must have no path")
    usual = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(usual)}"


def private_address(text: str) -> str:
    """One whose traffic no network sees in the clear."""
    parts = urlsplit(text)
    if parts.scheme == "https" or parts.hostname == "localhost":
        return text
    try:
        if ipaddress.ip_address(parts.hostname or "").is_loopback:
            return text
    except ValueError:
        pass
    raise ValueError("must be https://, unless it is on loopback")


def _lower(given: object) -> object:
    return given.strip().lower() if isinstance(given, str) else given


WebAddress = Annotated[str, AfterValidator(_web_address)]
Role = Annotated[Literal["viewer", "member", "admin", "operator"], BeforeValidator(_lower)]
Price = Annotated[float, Field(ge=0, le=1e9)]
Days = Annotated[float, Field(gt=0, le=36_500)]
UsageDays = Annotated[float, Field(ge=32, le=36_500, description="A spend limit needs a month.")]
TeamName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]{0,62}$"), BeforeValidator(_lower)]


class ServerSettings(Section):
    url: Annotated[str, AfterValidator(_origin)] | None = None
    trusted_proxies: Annotated[list[IPvAnyNetwork], BeforeValidator(as_a_list)] = []


class GroupGrant(Section):
    group: str = Field(min_length=1, max_length=1024)
    team: TeamName = "default"
    role: Role = "member"


class SsoSettings(Section):
    issuer: Annotated[WebAddress, AfterValidator(private_address)]
    client_id: str = Field(min_length=1)
    client_secret_file: AbsolutePath | None = None
    scopes: Texts = ["openid", "email", "profile"]
    groups_claim: str = "groups"
    groups: list[GroupGrant] = Field(min_length=1)
    session_hours: float = Field(12, gt=0, le=8760)
    login_days: float = Field(7, gt=0, le=365)


class RateCard(Section):
    currency: str = Field("USD", pattern=r"^[A-Za-z]{1,16}$")
    cpu_hour: Price = 0
    memory_gib_hour: Price = 0
    running_hour: Price = 0
    storage_gib_month: Price = 0
    gb_in: Price = 0
    gb_out: Price = 0


class UsageSettings(Section):
    interval: float = Field(5, ge=0.1, le=3600)
    storage_interval: float = Field(60, ge=0.1, le=86_400)


class RetentionSettings(Section):
    audit_days: Days = 400
    usage_days: UsageDays = 800


class TelemetrySettings(Section):
    log_format: Annotated[Literal["json", "text"], BeforeValidator(_lower)] = "json"
    log_requests: bool = False
    otlp_endpoint: WebAddress | None = None
