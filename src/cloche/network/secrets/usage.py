"""Where a secret may go, and how it is put in. None of this is secret."""

from __future__ import annotations

import hashlib
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from cloche.network.policy.document import NONE, PACKAGES, PUBLIC
from cloche.network.policy.hosts import Url
from cloche.network.policy.rules import Rule

_WAYS = ("header", "basic", "query", "aws", "oauth")
FRAMING = ("host", "content-length", "transfer-encoding", "connection", "upgrade", "te")


def placeholder_of(name: str) -> str:
    """The same in every sandbox and after every rotation, so that no copy's goes stale."""
    return f"cloche-secret-{hashlib.sha256(name.encode()).hexdigest()[:24]}"


def checked_host(text: str) -> str:
    try:
        rule = Rule.parse(text)
    except ValueError as error:
        raise ValueError(f"{text[:100]!r} is refused: {error}") from None
    if rule.host in (NONE, PACKAGES, PUBLIC):
        raise ValueError(f"{text!r} is a policy: name the host itself")
    if rule.scheme not in (None, "https"):
        raise ValueError(f"{text!r} is refused: secrets go only over HTTPS")
    if rule.is_range or (str(rule.host).startswith("*") and str(rule.host).count(".") < 2):
        raise ValueError(f"{text!r} is too wide: name a host, or `*.` and a domain of your own")
    return rule.text


def _header(text: str) -> str:
    name, colon, value = text.partition(":")
    if name.strip().lower() in FRAMING or (colon and value.count("{}") != 1):
        raise ValueError("must be like 'X-Api-Key' or 'Authorization: Bearer {}'")
    return f"{name.strip()}: {value.strip() or '{}'}"


def _token_url(text: str) -> str:
    return str(Url.parse(text, ("https",)))


HostRule = Annotated[str, AfterValidator(checked_host)]
Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,64}$")]
Text = Annotated[str, Field(pattern=r"^[ -~]*$", max_length=1024)]


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class Aws(_Model):
    """With both, a request that the sandbox has not signed is signed too."""

    region: Word | None = None
    service: Word | None = None

    @model_validator(mode="after")
    def _both_or_neither(self) -> Aws:
        if bool(self.region) != bool(self.service):
            raise ValueError("takes both a region and a service, or neither")
        return self


class OAuth(_Model):
    token_url: Annotated[Text, AfterValidator(_token_url)]
    client_id: Text
    grant: str = Field(
        "client_credentials",
        pattern="^(client_credentials|refresh_token)$",
        description="Whether a value is the client's secret, or a refresh token.",
    )
    scope: Text | None = None
    audience: Text | None = None


class Ways(_Model):
    """With none of the ways, the placeholder is replaced in headers, Basic auth and the query."""

    header: (
        Annotated[
            str,
            Field(pattern=r"^ *[A-Za-z0-9_.-]+ *(:[ -~]*)?$", max_length=1024),
            AfterValidator(_header),
        ]
        | None
    ) = Field(None, description="A name, or `Name: text with {}`.")
    basic: Annotated[str, Field(pattern=r"^[ -9;-~]*$", max_length=256)] | None = Field(
        None, description="The user, whose password the value is."
    )
    query: Annotated[str, Field(pattern=r"^[\w.~$-]+$", max_length=256)] | None = None
    aws: Aws | None = None
    oauth: OAuth | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Ways:
        if len(given := [way for way in _WAYS if getattr(self, way) is not None]) > 1:
            raise ValueError(f"give only one of {' and '.join(given)}")
        return self


class Usage(Ways):
    hosts: list[HostRule] = Field(min_length=1, max_length=64)
