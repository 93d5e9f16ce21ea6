"""AWS Signature Version 4, over what the sandbox's own SDK chose to sign."""

from __future__ import annotations

import hashlib
import hmac
import posixpath
import re
import time
from dataclasses import dataclass
from urllib.parse import quote, unquote_to_bytes

from cloche.network.http.messages import Request
from cloche.network.secrets.usage import Aws

_ALGORITHM = "AWS4-HMAC-SHA256"
_SIGNED = re.compile(
    rb"AWS4-HMAC-SHA256 +Credential=[^/]*/\d+/([\w.-]+)/([\w.-]+)/aws4_request *, *"
    rb"SignedHeaders=([!-+\--~]+) *,.*"
)
PAYLOAD_HASH = b"x-amz-content-sha256"


@dataclass(frozen=True)
class Scope:
    region: str
    service: str
    names: frozenset[bytes]


def scope_of(request: Request, usage: Aws) -> Scope | None:
    """The secret's own region and service, if it has them, override the request's."""
    if signed := _SIGNED.fullmatch(request.headers.get(b"authorization") or b""):
        region, service = usage.region or signed[1].decode(), usage.service or signed[2].decode()
        return Scope(region, service, frozenset(signed[3].lower().split(b";")))
    return (
        Scope(usage.region, usage.service, frozenset()) if usage.region and usage.service else None
    )


def sign(request: Request, scope: Scope, value: str, payload_hash: bytes) -> None:
    """`value` is KEY_ID:SECRET, or that and :SESSION_TOKEN."""
    key_id, secret, *token = value.split(":", 2)
    headers, now = request.headers, time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers.remove(b"x-amz-security-token", b"authorization")
    headers.pairs += [(b"X-Amz-Security-Token", each.encode()) for each in token]
    headers.set(b"X-Amz-Date", now.encode())
    if scope.service.startswith("s3"):
        headers.set(PAYLOAD_HASH, payload_hash)
    present = {name.lower() for name, _ in headers.pairs}
    names = sorted(n for n in present if n in scope.names or n == b"host" or n[:6] == b"x-amz-")
    path, _, query = request.target.partition("?")
    canonical = [request.method.encode(), _path(path, scope.service), _query(query)]
    for name in names:
        canonical.append(name + b":" + b",".join(b" ".join(v.split()) for v in headers.all(name)))
    canonical += [b"", listed := b";".join(names), payload_hash]
    parts = (now[:8], scope.region, scope.service, "aws4_request")
    digest = hashlib.sha256(b"\n".join(canonical)).hexdigest()
    key = f"AWS4{secret}".encode()
    for part in (*parts, "\n".join([_ALGORITHM, now, "/".join(parts), digest])):
        key = hmac.digest(key, part.encode(), "sha256")
    fields = f"Credential={key_id}/{'/'.join(parts)}, SignedHeaders={listed.decode()}"
    headers.set(b"Authorization", f"{_ALGORITHM} {fields}, Signature={key.hex()}".encode())


def _path(path: str, service: str) -> bytes:
    """S3 takes it as it is. Other services tidy it, and escape it a second time."""
    if service.startswith("s3"):
        return quote(unquote_to_bytes(path)).encode()
    tidy = posixpath.normpath("/" + path.lstrip("/"))
    return quote(tidy + "/" * (path.endswith("/") and tidy != "/")).encode()


def _query(query: str) -> bytes:
    pairs = sorted(
        [quote(unquote_to_bytes(side), safe="") for side in pair.partition("=")[::2]]
        for pair in filter(None, query.split("&"))
    )
    return "&".join(map("=".join, pairs)).encode()
