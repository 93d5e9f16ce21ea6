"""Replaces a table of iptables by its system call, so that an image needs no program for it.

The structures are those of linux/netfilter_ipv4/ip_tables.h and its IPv6 twin.
"""

from __future__ import annotations

import _socket as socket
import struct

PREROUTING, INPUT, FORWARD, OUTPUT, POSTROUTING = range(5)
_HOOKS = {"nat": (PREROUTING, INPUT, OUTPUT, POSTROUTING), "filter": (INPUT, FORWARD, OUTPUT)}
_SET_REPLACE, _PORT_IS_GIVEN = 64, 2


def _extension(name: bytes, data: bytes, revision: int = 0) -> bytes:
    data += bytes(-len(data) % 8)
    return struct.pack("H29sB", 32 + len(data), name, revision) + data


ACCEPT, DROP = (_extension(b"", struct.pack("i", verdict)) for verdict in (-2, -1))
FROM_A_PROGRAM = _extension(b"owner", bytes(16) + b"\4", revision=1)


def redirect(family: int, port: int) -> bytes:
    shape = "II8x" if family == socket.AF_INET else "I32x"
    start = struct.pack(shape, *(1, _PORT_IS_GIVEN)[-shape.count("I") :])
    return _extension(b"REDIRECT", start + struct.pack("!HH", port, port))


def rule(
    family: int,
    target: bytes,
    protocol: int = 0,
    destination: tuple[bytes, bytes] = (b"", b""),
    condition: bytes = b"",
) -> bytes:
    """`destination` is an address and its mask."""
    addresses = (b"", destination[0], b"", destination[1])
    if family == socket.AF_INET:
        match, size = struct.pack("4s4s4s4s64xH2x", *addresses, protocol), 112
    else:
        match, size = struct.pack("16s16s16s16s64xHxB4x", *addresses, protocol, protocol > 0), 168
    offsets = struct.pack("4xHH", size + len(condition), size + len(condition + target))
    return (match + offsets).ljust(size, b"\0") + condition + target


def replace(raw: socket.socket, table: str, hook: int, rules: list[bytes]) -> None:
    """With rules for one hook. Precondition on Linux: the table is still empty."""
    hooks, entries = _HOOKS[table], b""
    starts, ends = [0] * 5, [0] * 5
    for each in hooks:
        starts[each] = len(entries)
        entries += b"".join(rules) if each == hook else b""
        ends[each] = len(entries)
        entries += rule(raw.family, ACCEPT)
    entries += rule(raw.family, _extension(b"ERROR", b"ERROR".ljust(30, b"\0")))
    valid, count = sum(1 << each for each in hooks), len(hooks) + 1
    sizes = (valid, count + len(rules), len(entries), *starts, *ends, count)
    level = 0 if raw.family == socket.AF_INET else socket.IPPROTO_IPV6
    raw.setsockopt(level, _SET_REPLACE, struct.pack("32s14I8x", table.encode(), *sizes) + entries)
