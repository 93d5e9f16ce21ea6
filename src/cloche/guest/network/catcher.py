"""How a kernel hands the agent what programs send out: see gvisor/ and linux/."""

from __future__ import annotations

import _socket as socket  # Without the enums and selectors, which every restore would copy.

PORT = 15999
_SO_ORIGINAL_DST = 80


class Catcher:
    first_address: bytes
    """The resolver's. Those after it stand for names."""
    listeners: list[socket.socket]
    """Each TCP connection is redirected to one of these."""
    taps: list[int]
    """Each read of one of these gives an IP packet of UDP or ICMP."""

    def is_outside(self, address: bytes) -> bool:
        return True

    def is_injected(self, packet: bytes) -> bool:
        """Whether a tap has given back what the agent itself sent."""
        return False

    def inject(self, packet: bytes) -> None:
        """An IP packet, as if from outside."""
        raise NotImplementedError

    def after_restore(self, had_connections: bool) -> None:
        """Put back what a checkpoint leaves out."""


def listen(family: int, address: str) -> socket.socket:
    listener = socket.socket(family, socket.SOCK_STREAM)
    if family == socket.AF_INET6:
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    listener.setblocking(False)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.bind((address, PORT))
    listener.listen(4096)
    return listener


def original_destination(fd: int, family: int) -> tuple[socket.socket, bytes, int]:
    """Takes the descriptor over. Gives no address if the connection was not redirected."""
    peer = socket.socket(family, socket.SOCK_STREAM, 0, fd)
    is_old = family == socket.AF_INET
    try:
        found = peer.getsockopt(0 if is_old else socket.IPPROTO_IPV6, _SO_ORIGINAL_DST, 28)
    except OSError:
        return peer, b"", 0
    return peer, found[4:8] if is_old else found[8:24], int.from_bytes(found[2:4], "big")
