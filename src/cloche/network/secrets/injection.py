"""Headers that one sandbox's HTTPS requests gain, as other vendors' network rules ask.

Unlike a secret's value, they are not masked in replies: many are no secret, and a value such as
"application/json" would spoil every body that holds it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from cloche.errors import InvalidArgumentError
from cloche.network.http.messages import Request
from cloche.network.policy.hosts import Target
from cloche.network.policy.rules import Rule
from cloche.network.secrets.usage import FRAMING, checked_host

MAX_INJECTIONS, MAX_HEADERS, MAX_VALUE = 64, 32, 8192
_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,256}")


@dataclass(frozen=True)
class Injection:
    """`host` is a rule, so it can have methods and a path. No message here quotes a value."""

    host: str
    headers: Mapping[str, str] = field(repr=False)

    def check(self) -> None:
        try:
            checked_host(self.host)
        except ValueError as error:
            raise InvalidArgumentError(f"headers can't be added: {error}") from None
        if len(self.headers) > MAX_HEADERS:
            raise InvalidArgumentError(f"{self.host!r} can be given {MAX_HEADERS} headers at most")
        for name, value in self.headers.items():
            if not _NAME.fullmatch(name) or name.lower() in FRAMING:
                raise InvalidArgumentError(f"the header {name[:100]!r} can't be added")
            if len(value) > MAX_VALUE or not value.isprintable():
                limit = f"one line of up to {MAX_VALUE} printable characters"
                raise InvalidArgumentError(f"the value of the header {name!r} must be {limit}")

    @cached_property
    def rule(self) -> Rule:
        return Rule.parse(self.host)

    def put_in(self, request: Request) -> None:
        for name, value in self.headers.items():
            request.headers.set(name.encode(), value.strip().encode())


def first_for(
    injections: Iterable[Injection], target: Target, methods: set[str], path: str
) -> Injection | None:
    """Only the first that fits a request counts."""
    fitting = (
        it for it in injections if it.rule.allows(target) and it.rule.allows_request(methods, path)
    )
    return next(fitting, None)
