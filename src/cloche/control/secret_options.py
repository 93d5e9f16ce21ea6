"""What a secret may be set to. No message here quotes a value."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from cloche.errors import InvalidArgumentError
from cloche.network.secrets.usage import HostRule, Usage, Ways

_SHORTEST, _LONGEST = 4, 8192


def _value(text: str) -> str:
    if not _SHORTEST <= len(text := text.strip()) <= _LONGEST or not text.isprintable():
        raise ValueError(f"must be one line of {_SHORTEST} to {_LONGEST} printable characters")
    return text


def _secret_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", name):
        raise ValueError("must be a variable's name: up to 128 letters, digits and '_'")
    if name in ("PATH", "HOME", "USER", "SHELL", "LANG"):
        raise ValueError(f"{name} is a variable that commands need: choose another name")
    return name


Value = Annotated[str, AfterValidator(_value)]
SecretName = Annotated[str, AfterValidator(_secret_name)]


class SecretOptions(Ways):
    """Without `hosts`, an existing secret keeps its hosts and its way."""

    values: list[Value] = Field(min_length=1, max_length=16, repr=False)
    hosts: list[HostRule] | None = Field(None, min_length=1, max_length=64)
    client_secret: Value | None = Field(None, repr=False, description="With a refresh token.")

    def usage(self) -> Usage | None:
        given = self.model_dump(include=set(Usage.model_fields), exclude_none=True)
        if given and not self.hosts:
            raise self.needs_hosts()
        return Usage.model_validate(given) if given else None

    def needs_hosts(self) -> InvalidArgumentError:
        hint = "Give host=, --host or hosts. Only new values for an old secret need none."
        return InvalidArgumentError("a secret needs the hosts that it may go to", hint)

    def check_values(self, usage: Usage) -> None:
        if usage.aws and not all(re.fullmatch(r"\w+:[^:]{4,}(:.{4,})?", v) for v in self.values):
            raise InvalidArgumentError("an AWS value is KEY_ID:SECRET, or KEY_ID:SECRET:TOKEN")
        if self.client_secret and not (usage.oauth and usage.oauth.grant == "refresh_token"):
            raise InvalidArgumentError(
                "client_secret goes only with the OAuth grant refresh_token",
                "For client_credentials, the client's secret is the value.",
            )
