"""A preview link's token: PORT-SANDBOX.EXPIRY.NONCE.SIGNATURE. Only a revoked one is stored."""

from __future__ import annotations

import hmac
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from cloche.system.storage import Record, read_or_make_record

NAME = r"([1-9][0-9]{0,4})-(sb[0-9a-z]{18})"
_TOKEN = re.compile(NAME + r"\.([1-9][0-9]{0,11})\.([0-9a-f]{12})\.([0-9a-f]{32})")


@dataclass(frozen=True)
class Token:
    port: int
    sandbox_id: str
    expires_at: int
    nonce: str
    signature: str

    @classmethod
    def parse(cls, text: str) -> Token | None:
        return cls._of(_TOKEN.fullmatch(text))

    @classmethod
    def find(cls, text: str) -> Token | None:
        """In a link, or by itself."""
        return cls._of(_TOKEN.search(text))

    @classmethod
    def _of(cls, found: re.Match[str] | None) -> Token | None:
        return cls(int(found[1]), found[2], int(found[3]), found[4], found[5]) if found else None

    def __str__(self) -> str:
        return f"{self.port}-{self.sandbox_id}.{self.expires_at}.{self.nonce}.{self.signature}"


class LinkKeyRecord(Record):
    key: str


class Seal:
    """The key is not in the store, so a copy of that alone opens no preview."""

    def __init__(self, path: Path) -> None:
        record = read_or_make_record(
            LinkKeyRecord, path, lambda: LinkKeyRecord(key=secrets.token_hex(32))
        )
        self._key = record.key.encode()

    def _signature(self, salt: str, *fields: object) -> str:
        return hmac.digest(self._key, " ".join(map(str, (salt, *fields))).encode(), "sha256").hex()

    def issue(self, salt: str, port: int, sandbox_id: str, expires_at: int) -> Token:
        fields = (port, sandbox_id, expires_at, secrets.token_hex(6))
        return Token(*fields, self._signature(salt, *fields)[:32])

    def is_ours(self, salt: str, token: Token) -> bool:
        right = self._signature(salt, token.port, token.sandbox_id, token.expires_at, token.nonce)
        return hmac.compare_digest(right[:32], token.signature)
