"""A made-up address for each name that the gateway knows. Programs connect to those."""

from __future__ import annotations

import _socket as socket

_MOST = 65_000


class Names:
    """When all are taken, the oldest is used again."""

    def __init__(self, resolver: bytes) -> None:
        self._first, self._given = int.from_bytes(resolver, "big") + 1, 0
        self._addresses: dict[str, bytes] = {}
        self._names: dict[bytes, str] = {}

    def address_of(self, name: str) -> bytes:
        if name not in self._addresses:
            address = (self._first + self._given % _MOST).to_bytes(4, "big")
            self._given += 1
            self._addresses.pop(self._names.get(address, ""), None)
            self._addresses[name], self._names[address] = address, name
        return self._addresses[name]

    def host_at(self, address: bytes) -> str:
        family = socket.AF_INET if len(address) == 4 else socket.AF_INET6
        return self._names.get(address) or socket.inet_ntop(family, address)
