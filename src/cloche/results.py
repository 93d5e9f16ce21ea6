"""The plain values that the SDK returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeVar

T = TypeVar("T")


def from_json(kind: type[T], values: Mapping[str, Any]) -> T:
    """Fields that a newer server adds are left out."""
    return kind(**{each.name: values[each.name] for each in fields(kind)})  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class Result:
    """How a command ended, and what it wrote.

    `end_reason` is "exited", "signaled", "killed", "timeout", "out_of_memory" or "process_limit".
    After a signal, `exit_code` is 128 + `signal`. If `truncated`, the output lacks its beginning.
    """

    process_id: str
    exit_code: int
    signal: int | None
    end_reason: str
    stdout_bytes: bytes
    stderr_bytes: bytes
    truncated: bool

    def __repr__(self) -> str:
        shown = {"exit_code": self.exit_code, "end_reason": self.end_reason}
        for name, data in (("stdout", self.stdout_bytes), ("stderr", self.stderr_bytes)):
            shown[name] = data[:200].decode(errors="replace") + "..." * (len(data) > 200)
        return f"Result({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """A piece of output. `offset` counts the bytes of both streams before it.

    `skipped` bytes before this piece are no longer kept. A piece with no data says only that.
    """

    stream: Literal["stdout", "stderr"]
    data: bytes
    offset: int
    skipped: int = 0


@dataclass(frozen=True, kw_only=True)
class FileEntry:
    """`modified` is in seconds since 1970. `target` is where a symbolic link points."""

    name: str
    path: str
    kind: Literal["file", "directory", "symlink", "other"]
    size: int
    mode: int
    modified: float
    target: str | None


@dataclass(frozen=True, kw_only=True)
class FileEvent:
    """A rename is a removal and a creation."""

    kind: Literal["created", "modified", "removed"]
    path: str


@dataclass(frozen=True, kw_only=True)
class _Judged:
    verdict: Literal["allowed", "denied"]
    rule: str | None
    reason: str

    @property
    def allowed(self) -> bool:
        return self.verdict == "allowed"


@dataclass(frozen=True, kw_only=True)
class Explanation(_Judged):
    """`hint` says how to allow what is denied, and `error` why what is allowed can't be reached."""

    hint: str | None
    addresses: list[str]
    error: str | None
    opens_tls: bool
    secrets: list[str]
    handler: str | None


@dataclass(frozen=True, kw_only=True)
class NetworkEntry(_Judged):
    """`protocol` is "tcp", "udp", "icmp", "dns", or "http" for a request that the gateway read.

    `sent` and `received` are the sandbox's bytes. The sandbox chose `host` and `path`.
    """

    id: int
    time: float
    protocol: str
    host: str
    port: int | None
    address: str | None
    method: str | None
    path: str | None
    status: int | None
    error: str | None
    secrets: list[str]
    sent: int
    received: int
    open: bool


@dataclass(frozen=True, kw_only=True)
class Link:
    """A browser or curl opens `url`. A program sends `headers` to paths under `base_url`."""

    url: str
    base_url: str
    headers: dict[str, str]
    token: str
    expires_at: float


@dataclass(frozen=True, kw_only=True)
class Preview:
    """`url` holds no token."""

    port: int
    url: str
    public: bool
    as_localhost: bool
    service_workers: bool
    created: float


@dataclass(frozen=True, kw_only=True)
class PublishedPort:
    """Clients connect to `host` and `host_port`. `error` says why a restart could not open it."""

    port: int
    host: str
    host_port: int
    dedicated: Literal["ipv4", "ipv6"] | None
    allow_from: list[str]
    created: float
    error: str | None


@dataclass(frozen=True, kw_only=True)
class SshServer:
    """`port` is None until there is a key or a certificate to use it, or the operator sets it."""

    host: str
    port: int | None
    host_key: str


@dataclass(frozen=True, kw_only=True)
class SshCertificate(SshServer):
    """`certificate` goes in the file KEY-cert.pub, and `user` is the name to log in with."""

    certificate: str
    user: str
    expires_at: float


@dataclass(frozen=True, kw_only=True)
class Pruned:
    """The names or ids of the images that went, and the bytes of those and of cached steps."""

    images: list[str]
    freed_bytes: int


@dataclass(frozen=True, kw_only=True)
class Change:
    """`patch` is a unified diff, if one was asked for and the file is text of up to 1 MiB."""

    change: Literal["added", "changed", "removed"]
    path: str
    kind: Literal["file", "directory", "symlink", "other"]
    patch: str | None


@dataclass(frozen=True, kw_only=True)
class Event:
    """A sandbox has entered `state`. Ids rise, and `time` is in seconds since 1970."""

    id: int
    time: float
    sandbox_id: str
    name: str | None
    state: str
    reason: str
