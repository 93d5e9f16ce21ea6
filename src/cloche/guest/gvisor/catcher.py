"""Catches traffic within loopback, the only interface that gVisor can save and restore."""

from __future__ import annotations

import _socket as socket
import struct

from cloche.guest.network import catcher, packets, tables
from cloche.guest.small_files import read

_OUTSIDE = (bytes([127, 64, 0, 0]), bytes([255, 255, 0, 0]))
_ACK = 0x10


def _raw(protocol: int) -> socket.socket:
    raw = socket.socket(socket.AF_INET, socket.SOCK_RAW, protocol)
    raw.setblocking(False)
    return raw


class GvisorCatcher(catcher.Catcher):
    first_address = bytes([127, 64, 0, 1])

    def __init__(self) -> None:
        self.listeners = [catcher.listen(socket.AF_INET, "127.0.0.1")]
        self._sockets = [_raw(packets.UDP), _raw(packets.ICMP)]
        self._sockets[0].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        self.taps = [each.fileno() for each in self._sockets]
        self._out = _raw(socket.IPPROTO_RAW)
        family, to_agent = socket.AF_INET, tables.redirect(socket.AF_INET, catcher.PORT)
        self._rules = {
            "nat": [tables.rule(family, to_agent, packets.TCP, _OUTSIDE)],
            # The kernel would answer for these addresses. What the agent injects skips this hook.
            "filter": [
                tables.rule(family, tables.ACCEPT, packets.ICMP, _OUTSIDE, tables.FROM_A_PROGRAM),
                tables.rule(family, tables.DROP, packets.ICMP, _OUTSIDE),
            ],
        }

    def is_outside(self, address: bytes) -> bool:
        return address[:2] == _OUTSIDE[0][:2]

    def is_injected(self, packet: bytes) -> bool:
        return packet[8] == packets.HOPS

    def inject(self, packet: bytes) -> None:
        self._out.sendto(packet, (socket.inet_ntoa(packet[16:20]), 0))

    def after_restore(self, had_connections: bool) -> None:
        if had_connections:
            self._reset_orphans()
        for table, rules in self._rules.items():
            tables.replace(self._out, table, tables.OUTPUT, rules)

    def _reset_orphans(self) -> None:
        """The redirections are lost, so no reset from the agent's sockets reaches a program's.

        A stray segment makes each say where it stands, and the kernel answers that with a reset.
        It carries a byte, since the kernel limits how often it answers an empty one.
        """
        for line in (read("/proc/net/tcp") + read("/proc/net/tcp6")).decode().splitlines():
            if (words := line.split())[0] != "sl":
                (near, near_port), (far, far_port) = map(_end, words[1:3])
                if self.is_outside(far):
                    stray = struct.pack("!HH8xBBH4x", far_port, near_port, 5 << 4, _ACK, 1)
                    self.inject(packets.build(far, near, packets.TCP, stray + b"\0"))


def _end(word: str) -> tuple[bytes, int]:
    address, _, port = word.partition(":")
    return struct.pack("I", int(address[-8:], 16)), int(port, 16)
