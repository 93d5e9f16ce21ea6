"""Ids: a two-letter kind, the time, and randomness. They sort by age and make valid host names."""

from __future__ import annotations

import hashlib
import re
import secrets
import time

_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"
_FIRST_KINDS = ("sb", "sn", "im", "tp")
_SHAPE = re.compile(f"[a-z]{{2}}[0-9][{_DIGITS}]{{17}}")


def _encode(number: int) -> str:
    return "".join(_DIGITS[number >> shift & 31] for shift in range(85, -1, -5))


def new_id(kind: str, moment: float | None = None) -> str:
    milliseconds = time.time_ns() // 1_000_000 if moment is None else int(moment * 1000)
    return kind + _encode(milliseconds << 45 | secrets.randbits(45))


def process_id(request_key: str | None) -> str:
    return _keyed("pr", request_key)


def execution_id(request_key: str | None) -> str:
    return _keyed("ex", request_key)


def turn_id(request_key: str | None) -> str:
    return _keyed("tu", request_key)


def _keyed(kind: str, request_key: str | None) -> str:
    """A retried request names the same thing, even to a server that has restarted."""
    digest = (
        hashlib.sha256(request_key.encode()).digest() if request_key else secrets.token_bytes(12)
    )
    return kind + _encode(int.from_bytes(digest, "big"))


def is_id(text: str, kind: str = "") -> bool:
    """Of one of the first four kinds, or of this one. A name may look like a later kind's id."""
    return _SHAPE.fullmatch(text) is not None and text[:2] in (*_FIRST_KINDS, kind)
