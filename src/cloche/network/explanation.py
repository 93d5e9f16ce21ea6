"""What the gateway would do with a URL, found by asking as a connection does."""

from __future__ import annotations

import contextlib
import re
from typing import Any, Literal

from pydantic import BaseModel, Field

from cloche.errors import InvalidArgumentError
from cloche.network.exchange import judged, secrets_for
from cloche.network.http.handlers import named_in_failures
from cloche.network.http.notices import remedy
from cloche.network.policy.hosts import THE_HOST, Url
from cloche.network.policy.judge import Care, Refused, upheld
from cloche.network.policy.openings import OTHER, Opening, Treatment, treatment
from cloche.network.resolver import Unreachable
from cloche.network.scope import Scope

_AS_HTTP = {"http": "http", "ws": "http", "https": "https", "wss": "https"}
_OWN_LOOPBACK = f"In a sandbox that name is the sandbox itself. The host's loopback is {THE_HOST}."


class Explanation(BaseModel):
    verdict: Literal["allowed", "denied"]
    rule: str | None = Field(description="The one that decides, if one does.")
    reason: str
    hint: str | None = Field(description="How to allow what is denied.")
    addresses: list[str] = Field([], description="Those that the gateway would try.")
    error: str | None = Field(None, description="Why what is allowed can't be reached.")
    opens_tls: bool = False
    secrets: list[str] = Field([], description="The names of those that are for this request.")
    handler: str | None = None


def _parsed(text: str) -> Url:
    """A bare host is taken for HTTPS, unless it has a port that is not 443."""
    if "://" not in (text := text.strip()):
        port = re.search(r":(\d+)(/|$)", text)
        scheme = {"443": "https", "80": "http"}.get(port[1] if port else "443")
        text = f"{scheme or ('https' if '/' in text else 'tcp')}://{text}"
    try:
        url = Url.parse(text)
    except ValueError as error:
        hint = "Give one like https://example.com/path, or tcp://example.com:5432."
        raise InvalidArgumentError(f"{text[:200]!r} can't be explained: {error}", hint) from None
    return Url(_AS_HTTP.get(url.scheme, url.scheme), url.target, url.path)


async def explain(scope: Scope, text: str, method: str) -> Explanation:
    url = _parsed(text)
    details: dict[str, Any] = {}
    target, is_http = url.target, url.scheme in _AS_HTTP
    try:
        verdict = judged(scope, url, {method}) if is_http else scope.judge.connection(target)
        if upheld(verdict).care >= Care.WEB and not is_http:
            hint = f"For another protocol, allow tcp://{target}, with no HTTP rule for it."
            raise Refused.because(f"only HTTP and TLS may go to {target}", hint)
        opening = Opening("tls", target.host) if url.scheme == "https" else OTHER
        chosen = treatment(scope.judge, target, opening, scope.adds_to(target))
        details = {
            "opens_tls": chosen == Treatment.OPEN_TLS,
            "secrets": [each.name for each in secrets_for(scope, url, {method})],
            "handler": verdict.handler and str(verdict.handler),
        }
        dialer = scope.handlers_dialer if verdict.handler else scope.dialer
        with named_in_failures() if verdict.handler else contextlib.nullcontext():
            route = await dialer.route((verdict.handler or url).target)
        details["addresses"] = [*map(str, route.addresses)]
    except Refused as refusal:
        verdict, details = refusal.verdict, {}
    except Unreachable as error:
        details["error"] = str(error)
    is_own_loopback = str(target.host) in ("localhost", "127.0.0.1", "::1")
    return Explanation(
        verdict="allowed" if verdict.allowed else "denied",
        rule=verdict.rule.label if verdict.rule else None,
        reason=verdict.reason,
        hint=_OWN_LOOPBACK if is_own_loopback else remedy(verdict, scope.sandbox_id),
        **details,
    )
