"""Ids: a two-letter kind, the time, and randomness. They sort by age and make valid host names."""

from __future__ import annotations

import hashlib
import re
import secrets
import time

_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"
_SHAPE = re.compile(f"(sb|sn|im|tp)[0-9][{_DIGITS}]{{17}}")


def _encode(number: int) -> str:
    return "".join(_DIGITS[number >> shift & 31] for shift in range(85, -1, -5))


def new_id(kind: str) -> str:
    return kind + _encode(time.time_ns() // 1_000_000 << 45 | secrets.randbits(45))


def process_id(request_key: str | None) -> str:
    """A retried request names the same command, even to a server that has restarted."""
    digest = (
        hashlib.sha256(request_key.encode()).digest() if request_key else secrets.token_bytes(12)
    )
    return "pr" + _encode(int.from_bytes(digest, "big"))


def is_id(text: str) -> bool:
    return _SHAPE.fullmatch(text) is not None
