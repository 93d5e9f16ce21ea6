"""One request as the records know it: the audit log, the server's log, metrics and traces."""

from __future__ import annotations

import contextlib
import ipaddress
import logging
import secrets
import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from starlette.datastructures import Headers
from starlette.types import Scope

from cloche.api.metrics import Metrics
from cloche.api.rules import Rule
from cloche.config import Config
from cloche.control.access import Caller
from cloche.control.books.audit import NO_TEAM, Audit, Outcome
from cloche.control.teams.credentials import Credential
from cloche.errors import ClocheError, QuotaError
from cloche.system import tracing

LEFT = 499
"""The status of a request whose client left before there was an answer."""
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
log = logging.getLogger(__name__)


@dataclass
class Visit:
    """Routes add to it what the gate can't know."""

    rule: Rule
    named: dict[str, str]
    address: str
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    began: float = field(default_factory=time.perf_counter)
    credential: Credential | None = None
    caller: Caller | None = None
    status: int | None = None
    error: ClocheError | None = None
    detail: str | None = None
    is_noted: bool = False
    is_relayed: bool = False
    """Another server has answered it, and has put it in the audit log."""
    was_cut: bool = False
    """By its credential's end. What it had begun may have gone on."""

    def outcome(self) -> Outcome:
        status = self.error.status if self.error else self.status or LEFT
        if self.was_cut:
            return "failed"
        if status in (401, 402, 403, 429) or isinstance(self.error, QuotaError):
            return "refused"
        return "ok" if status < 400 else "failed"


class Records:
    def __init__(self, audit: Audit, metrics: Metrics, config: Config) -> None:
        self._audit, self._metrics = audit, metrics
        self._proxies, self._logs_all = config.server.trusted_proxies, config.telemetry.log_requests

    def address_of(self, scope: Scope, headers: Headers) -> str:
        """Only a trusted proxy is believed about who is behind it."""
        if passing := scope.get("passing"):
            return str(passing.address)
        if scope.get("on_own_socket") or not scope.get("client"):
            behalf = "cloche-on-behalf-of" in headers
            return headers.get("x-forwarded-for", "local") if behalf else "local"
        address: str = scope["client"][0]
        if self._proxies:
            hops = ",".join(headers.getlist("x-forwarded-for")).split(",")
            with contextlib.suppress(ValueError, IndexError):
                while any(ipaddress.ip_address(address) in each for each in self._proxies):
                    address = str(ipaddress.ip_address(hops.pop().strip()))
        return address

    @contextlib.contextmanager
    def following(self, visit: Visit, headers: Headers) -> Iterator[None]:
        request_id.set(visit.id)
        with tracing.span(visit.rule.operation, headers) as span:
            try:
                yield
            finally:
                if visit.status is None:
                    self.answered(visit, LEFT)
                if span:
                    _describe(span, visit)

    def answered(self, visit: Visit, status: int) -> None:
        """Called before the answer's first byte is sent."""
        visit.status, operation = status, visit.rule.operation
        outcome, seconds = visit.outcome(), time.perf_counter() - visit.began
        self._metrics.count(operation, status, seconds)
        caller, credential = visit.caller, visit.credential
        team = caller.team_id if caller else credential.team_id if credential else NO_TEAM
        if (visit.rule.is_noted or visit.is_noted or outcome != "ok") and not visit.is_relayed:
            things = [*(caller.touched if caller else ())]
            things += [
                v
                for k, v in visit.named.items()
                if not (things and (k == "sandbox" or v in things))
            ]
            is_free = outcome != "ok" and (not caller or status == 429 or caller.sandbox_id)
            self._audit.record(
                team,
                operation,
                outcome,
                status,
                flood_of=(credential.id if credential else visit.address) if is_free else None,
                actor_id=credential.id if credential else None,
                actor=credential.name if credential else "operator" if caller else None,
                address=visit.address,
                target=things[0][:200] if things else None,
                detail=" ".join(filter(None, [*things[1:], visit.detail])),
                code="cut" if visit.was_cut else visit.error.code if visit.error else None,
                request_id=visit.id,
            )
        if self._logs_all or (status >= 500 and status != 503):
            facts = {"operation": operation, "status": status, "ms": round(1000 * seconds, 2)}
            facts |= {
                "team": team or None,
                "key": credential and credential.id,
                "address": visit.address,
            }
            log.info("%s %d", operation, status, extra={"facts": facts})


def _describe(span: Any, visit: Visit) -> None:
    span.set_attributes({"cloche.request_id": visit.id, "http.response.status_code": visit.status})
    if caller := visit.caller:
        span.set_attributes({"cloche.team_id": caller.team_id, "cloche.ids": caller.touched})
    if visit.error:
        span.set_attribute("error.type", visit.error.code)
    if (visit.status or 0) >= 500:
        tracing.mark_failed(span)
