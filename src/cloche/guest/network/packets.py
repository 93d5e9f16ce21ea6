"""IP packets, without I/O. An address is its 4 or 16 bytes."""

from __future__ import annotations

import struct

ICMP, TCP, UDP, ICMP6 = 1, 6, 17, 58
HOPS = 61
"""Of the packets that are built here. Programs start theirs from other numbers."""
_CHECKSUM_AT = {ICMP: 2, TCP: 16, UDP: 6, ICMP6: 2}
ECHO = {ICMP: (8, 0), ICMP6: (128, 129)}
"""The types of a request and of its reply."""


def parse(packet: bytes) -> tuple[bytes, bytes, int, bytes] | None:
    """The source, destination, protocol and payload, if that has a whole header of 8 bytes."""
    if len(packet) >= 48 and packet[0] >> 4 == 6:
        return packet[8:24], packet[24:40], packet[6], packet[40:]
    if len(packet) < 28 or packet[0] >> 4 != 4 or packet[6] & 0x3F or packet[7]:
        return None
    payload = packet[4 * (packet[0] & 15) :]
    return (packet[12:16], packet[16:20], packet[9], payload) if len(payload) >= 8 else None


def _with_checksum(data: bytes, place: int, before: bytes = b"") -> bytes:
    # 65536 is 1 modulo 65535, so this is the sum of the 16-bit words.
    total = int.from_bytes(before + data + bytes(len(data) % 2), "big") % 0xFFFF
    return data[:place] + (0xFFFF - total).to_bytes(2, "big") + data[place + 2 :]


def build(source: bytes, destination: bytes, protocol: int, payload: bytes) -> bytes:
    """Fills in the payload's checksum, which must be zero."""
    ends = source + destination
    covered = b"" if protocol == ICMP else ends + struct.pack("!HH", protocol, len(payload))
    payload = _with_checksum(payload, _CHECKSUM_AT[protocol], covered)
    if len(source) == 16:
        return struct.pack("!IHBB", 6 << 28, len(payload), protocol, HOPS) + ends + payload
    header = struct.pack("!BxH4xBB2x", 0x45, 20 + len(payload), HOPS, protocol) + ends
    return _with_checksum(header, 10) + payload


def reply_to(packet: bytes, data: bytes) -> bytes:
    """To a datagram, or to an echo request: then `data` starts with the sequence number."""
    parsed = parse(packet)
    assert parsed
    source, destination, protocol, payload = parsed
    if protocol == UDP:
        header = payload[2:4] + payload[:2] + struct.pack("!H2x", 8 + len(data))
    else:
        header = bytes([ECHO[protocol][1], 0, 0, 0]) + payload[4:6]
    return build(destination, source, protocol, header + data)


def refusal_of(packet: bytes) -> bytes:
    """Port unreachable, which every kernel takes as final."""
    parsed = parse(packet)
    assert parsed
    source, destination, _, _ = parsed
    protocol, kind = (ICMP, b"\3\3") if len(source) == 4 else (ICMP6, b"\1\4")
    return build(destination, source, protocol, kind + bytes(6) + packet[:256])
