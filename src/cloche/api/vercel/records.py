"""What is kept of a named sandbox and of a snapshot, beside Cloche's own rows.

Times and durations are in milliseconds, as in Vercel's API.
"""

from __future__ import annotations

import secrets
import time
from typing import Any, Literal

from pydantic import BaseModel

from cloche.api.vercel.bodies import DAY_MS
from cloche.api.vercel.options import Mount, Retention
from cloche.network.policy.document import PUBLIC, Document

SANDBOXES, SNAPSHOTS, DRIVES = "vercel.sandbox.1", "vercel.snapshot.1", "vercel.drive.1"
MAX_SESSIONS, MIB_PER_VCPU, USUAL_EXPIRATION = 100, 2048, 30 * DAY_MS


def now() -> int:
    return time.time_ns() // 1_000_000


def session_id(name: str) -> str:
    """It ends with the name, so that a request finds its sandbox with one look."""
    return f"sbx_{secrets.token_hex(6)}_{name}"


def name_in(session: str) -> str:
    return session.split("_", 2)[-1]


class System(BaseModel):
    """With no `user`, it is an image that brings its own."""

    image: str | None = None
    runtime: str | None = None
    user: str | None = None
    cwd: str = "/"


class Network(BaseModel):
    """`injections` are sealed, and in hex."""

    policy: Document = PUBLIC
    injections: str | None = None
    readback: dict[str, Any] = {"mode": "allow-all"}


class Usage(BaseModel):
    cpu: int = 0
    ingress: int = 0
    egress: int = 0
    duration: int = 0

    def plus(self, other: Usage, sign: int = 1) -> Usage:
        return Usage(**{key: max(it + sign * getattr(other, key), 0) for key, it in self})


class Session(BaseModel):
    id: str
    started: int
    timeout: int
    vcpus: int
    memory: int
    source_snapshot: str | None
    status: Literal["running", "stopped", "failed"] = "running"
    stopped: int | None = None
    stop_reason: str | None = None
    usage: Usage | None = None


class Setup(BaseModel):
    """What each session starts with, and a fork copies."""

    project: str
    system: System
    vcpus: int
    memory: int
    timeout: int = 300_000
    persistent: bool = True
    ports: list[int] = []
    env: dict[str, str] = {}
    tags: dict[str, str] = {}
    network: Network = Network()
    snapshot_expiration: float | None = None
    retention: Retention | None = None


class Box(BaseModel):
    """The sandbox of Cloche's that a session runs in. While it `is_kept`, the record goes with it.

    A stopped one had the files of `snapshot` at `saved_at`. `metered` is what sessions have used.
    """

    id: str
    has_mounts: bool
    is_kept: bool = True
    snapshot: str | None = None
    saved_at: float = 0
    metered: Usage = Usage()


class Named(Setup):
    name: str
    created: int
    updated: int
    request_key: str | None = None
    mounts: dict[str, Mount] = {}
    current_snapshot: str | None = None
    box: Box = Box(id="", has_mounts=False, is_kept=False)
    sessions: list[Session] = []
    """The oldest first."""
    total: Usage = Usage()

    @property
    def session(self) -> Session:
        return self.sessions[-1]

    @property
    def is_running(self) -> bool:
        return self.session.status == "running"

    @property
    def status_updated(self) -> int:
        return self.session.stopped or self.session.started


class Provenance(BaseModel):
    """Of a snapshot. `lineage` tells its sandbox from an earlier one of the same name."""

    name: str
    lineage: int
    project: str
    session: str
    system: System
    method: Literal["automatic", "manual"]
    parent: str | None
    expiration: float
    last_used: int | None = None
