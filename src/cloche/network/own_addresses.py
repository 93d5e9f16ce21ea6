"""Whether an address is this host's own, as the kernel's routing has it now."""

from __future__ import annotations

import functools
import socket
import struct

from cloche.network.policy.hosts import Address
from cloche.network.policy.ranges import forms_of

_GET_ROUTE, _NEW_ROUTE, _IS_REQUEST, _DESTINATION = 26, 24, 1, 1
# Of linux/rtnetlink.h: local, broadcast and anycast.
_DELIVERED_HERE = (2, 3, 4)


@functools.cache
def _kernel() -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)


def is_own(address: Address) -> bool:
    """For the server's loop alone: the kernel has answered by the time that a send returns."""
    return any(_is_delivered_here(_kernel(), form) for form in forms_of(address))


def _is_delivered_here(kernel: socket.socket, address: Address) -> bool:
    family, size = socket.AF_INET if address.version == 4 else socket.AF_INET6, len(address.packed)
    body = struct.pack("BB10xHH", family, 8 * size, 4 + size, _DESTINATION) + address.packed
    kernel.send(struct.pack("IHH8x", 16 + len(body), _GET_ROUTE, _IS_REQUEST) + body)
    kind, route_type = struct.unpack_from("4xH17xB", kernel.recv(4096))
    return kind == _NEW_ROUTE and route_type in _DELIVERED_HERE
