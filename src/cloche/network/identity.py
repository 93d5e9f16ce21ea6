"""Signed tokens that tell a handler which sandbox a request is from: JWTs, under ES256."""

from __future__ import annotations

import base64
import hashlib
import json
import secrets
import time
from collections.abc import Mapping
from pathlib import Path

import jwt

from cloche.network.authority import dump_key, load_key, new_key
from cloche.system.storage import Record, read_or_make_record

_LIFETIME = 60


class SignerRecord(Record):
    key: str


def _encoded(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _json(content: Mapping[str, object]) -> bytes:
    return json.dumps(content, separators=(",", ":"), sort_keys=True).encode()


class Signer:
    def __init__(self, path: Path) -> None:
        record = read_or_make_record(
            SignerRecord, path, lambda: SignerRecord(key=dump_key(new_key()))
        )
        self._key = load_key(record.key, path)
        point = self._key.public_key().public_numbers()
        x, y = (_encoded(each.to_bytes(32, "big")) for each in (point.x, point.y))
        key = {"kty": "EC", "crv": "P-256", "x": x, "y": y}
        self._id = _encoded(hashlib.sha256(_json(key)).digest())
        self.public_key = key | {"kid": self._id, "alg": "ES256", "use": "sig"}

    def sign(self, claims: Mapping[str, object]) -> str:
        now = int(time.time())
        stamp = {"iss": "cloche", "iat": now, "exp": now + _LIFETIME, "jti": secrets.token_hex(12)}
        return jwt.encode({**claims, **stamp}, self._key, "ES256", headers={"kid": self._id})
