"""The addresses that are closed under every policy.

They are listed here, because `is_global` also rules out ranges in which real mirrors live.
"""

from __future__ import annotations

import functools
from ipaddress import IPv4Address, IPv6Address, ip_network

from cloche.network.policy.hosts import Address

_CLOSED = [
    (ip_network(each), kind)
    for kind, ranges in {
        "a metadata": ("169.254.169.254/32", "168.63.129.16/32", "100.100.100.200/32"),
        "a loopback": ("127.0.0.0/8", "0.0.0.0/8", "::/127"),
        "a link-local": ("169.254.0.0/16", "fe80::/10"),
        "a private": (
            *("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "192.0.0.0/24"),
            *("198.18.0.0/15", "240.0.0.0/4", "fc00::/7", "fec0::/10", "64:ff9b:1::/48"),
        ),
        "a multicast": ("224.0.0.0/4", "ff00::/8"),
    }.items()
    for each in ranges
]
# Mapped, translated, compatible, and NAT64's.
_ENDS_IN_IPV4 = [*map(ip_network, ("::ffff:0:0/96", "::ffff:0:0:0/96", "::/96", "64:ff9b::/96"))]


def forms_of(address: Address) -> list[Address]:
    """The address, and any IPv4 address inside it."""
    if not isinstance(address, IPv6Address) or int(address) < 2:
        return [address]
    if any(address in each for each in _ENDS_IN_IPV4):
        return [address, IPv4Address(address.packed[12:])]
    return [address, *filter(None, (address.sixtofour, *(address.teredo or ())))]


@functools.lru_cache(4096)
def closed_kind(address: Address) -> str | None:
    forms = forms_of(address)
    return next((kind for closed, kind in _CLOSED if any(f in closed for f in forms)), None)
