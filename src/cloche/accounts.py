"""The plain values about callers, usage and the audit log that the SDK returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Identity:
    """`teams` are those that it can act in."""

    name: str
    role: str
    team: str
    team_id: str
    teams: list[str]
    actions: list[str]


@dataclass(frozen=True, kw_only=True)
class Stats:
    """`cpu` is in cores. Each of `history` has a `time`, a `cpu` and `memory_bytes`."""

    time: float
    cpu: float
    memory_bytes: int
    bytes_in: int
    bytes_out: int
    history: list[dict[str, float]]


@dataclass(frozen=True, kw_only=True)
class UsageRow:
    """`group` is an id, or a tag's value. `start` is the day's or the hour's, with an interval."""

    team_id: str
    group: str
    name: str | None
    start: float | None
    cpu_seconds: float
    running_seconds: float
    memory_gib_hours: float
    storage_gib_hours: float
    bytes_in: int
    bytes_out: int
    cost: float
    currency: str


@dataclass(frozen=True, kw_only=True)
class Allowance:
    """`team` and `key` each have their `limits`, what is `used` of those, and any `warning`."""

    team: dict[str, Any]
    key: dict[str, Any] | None
    rates: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class AuditEntry:
    """`outcome` is "ok", "refused" or "failed", and `code` is an error's."""

    team_id: str
    id: int
    time: float
    actor_id: str | None
    actor: str | None
    address: str | None
    operation: str
    target: str | None
    detail: str | None
    outcome: str
    status: int | None
    code: str | None
    request_id: str | None
    previous: str
    hash: str
