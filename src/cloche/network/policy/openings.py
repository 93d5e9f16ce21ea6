"""What a connection's first bytes say that it is, and what must then be done with it."""

from __future__ import annotations

import enum
import struct
from dataclasses import dataclass
from typing import Literal

from cloche.network.policy.hosts import Host, Target, parse_host
from cloche.network.policy.judge import Care, Judge, Refused, upheld
from cloche.network.policy.rules import METHODS

MAX_HELLO, _MAX_RECORDS = 32 << 10, 32
_HANDSHAKE, _CLIENT_HELLO, _SERVER_NAME = 22, 1, 0
_REQUESTS = [f"{method} {start}".encode() for method in METHODS for start in ("/", "*", "http")]


@dataclass(frozen=True)
class Opening:
    kind: Literal["tls", "http", "other", "malformed"]
    name: Host | None = None


OTHER = Opening("other")


class Treatment(enum.Enum):
    PASS, READ_HTTP, OPEN_TLS = range(3)


def recognise(data: bytes) -> Opening | None:
    """None if it takes more bytes to tell."""
    if bytes([_HANDSHAKE, 3]).startswith(data[:2]):
        try:
            return _client_hello(data)
        except (ValueError, struct.error):
            return Opening("malformed")
    if any(data.startswith(each) for each in _REQUESTS):
        return Opening("http")
    return None if any(each.startswith(data) for each in _REQUESTS) else OTHER


def _client_hello(data: bytes) -> Opening | None:
    """It may be spread over several records."""
    message, at, records = bytearray(), 0, 0
    while len(message) < 4 + int.from_bytes(message[1:4], "big"):
        length = int.from_bytes(data[at + 3 : at + 5], "big")
        if len(data) < at + 5:
            return None
        records += 1
        if data[at] != _HANDSHAKE or records > _MAX_RECORDS or at + length > MAX_HELLO:
            raise ValueError
        if len(data) < (at := at + 5 + length):
            return None
        message += data[at - length : at]
    if message[0] != _CLIENT_HELLO:
        raise ValueError
    body = _split(bytes(message[1:]), 3)[0][34:]
    for width in (1, 2, 1):
        body = _split(body, width)[1]
    extensions = _split(body, 2)[0] if body else b""
    names: list[Host] = []
    while extensions:
        (kind,) = struct.unpack_from("!H", extensions)
        value, extensions = _split(extensions[2:], 2)
        if kind == _SERVER_NAME:
            name, others = _split(_split(value, 2)[0][1:], 2)
            if others or names:
                raise ValueError
            names.append(parse_host(name.decode("ascii")))
    return Opening("tls", names[0] if names else None)


def _split(data: bytes, width: int) -> tuple[bytes, bytes]:
    """A field that follows its length, and the rest."""
    if len(data) < (end := width + int.from_bytes(data[:width], "big")):
        raise ValueError
    return data[width:end], data[end:]


def treatment(judge: Judge, target: Target, opening: Opening, has_secret: bool) -> Treatment:
    """Raises Refused."""
    care = upheld(judge.connection(target)).care
    if care == Care.NONE and not has_secret:
        return Treatment.PASS
    if opening.kind == "malformed":
        raise Refused.because("its TLS greeting is malformed")
    if opening.kind != "tls":
        # Whatever else comes to a web port is read as HTTP, and refused if it is none.
        is_read = care >= Care.WEB or (care > Care.NONE and opening.kind == "http")
        return Treatment.READ_HTTP if is_read else Treatment.PASS
    if opening.name:
        judge.name(target, opening.name, "its TLS greeting")
    if has_secret or care == Care.REQUESTS:
        return Treatment.OPEN_TLS
    if not opening.name and care == Care.WEB and isinstance(target.host, str):
        hint = f"Have the program send the name, or allow tcp://{target}."
        raise Refused.because(f"its TLS greeting does not name {target.host}", hint)
    return Treatment.PASS
