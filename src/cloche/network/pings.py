"""Sockets for ICMP echo: the kind that needs no privilege, or else a raw one."""

from __future__ import annotations

import secrets
import socket
import struct

_KINDS = {socket.AF_INET: (1, 8, 0), socket.AF_INET6: (58, 128, 129)}


def ping_socket(family: socket.AddressFamily) -> socket.socket:
    try:
        return socket.socket(family, socket.SOCK_DGRAM, _KINDS[family][0])
    except PermissionError:
        return socket.socket(family, socket.SOCK_RAW, _KINDS[family][0])


def why_no_pings() -> str | None:
    try:
        ping_socket(socket.AF_INET).close()
    except OSError:
        return "the server's user may not send pings, which net.ipv4.ping_group_range allows"
    return None


class Echoes:
    """A guest's ping is its sequence number and its data. The identifier is the gateway's."""

    def __init__(self, connected: socket.socket) -> None:
        _, self._request, self._reply = _KINDS[connected.family]
        self._is_raw, self._id = connected.type == socket.SOCK_RAW, secrets.token_bytes(2)

    def wrap(self, data: bytes) -> bytes:
        message = bytes([self._request, 0, 0, 0]) + self._id + data
        total = int.from_bytes(message + bytes(len(message) % 2), "big") % 0xFFFF
        return message[:2] + struct.pack("!H", 0xFFFF - total) + message[4:]

    def unwrap(self, packet: bytes) -> bytes:
        """Nothing, if it is not a reply to this flow."""
        if self._is_raw and not self._reply:
            packet = packet[4 * (packet[0] & 15) :]
        is_ours = not self._is_raw or packet[4:6] == self._id
        return packet[6:] if is_ours and packet[:1] == bytes([self._reply]) else b""
