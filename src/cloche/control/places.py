"""Where on the host a port may be published: in the operator's range, or on a pool's address."""

from __future__ import annotations

import errno
import ipaddress
import os
import random
import socket
from collections.abc import Collection, Iterator

from cloche.config.doors import PublishSettings
from cloche.errors import CapacityError, InUseError, UnsupportedError
from cloche.network.doors import bind

_MOST_TRIED = 1 << 16
_OF_THE_OPERATOR = "The operator sets it in config.toml: see docs/ports.md."


def _from_anywhere(count: int) -> Iterator[int]:
    """So that what one sandbox has just given up does not go straight to the next."""
    start = random.randrange(count)
    return ((start + step) % count for step in range(min(count, _MOST_TRIED)))


class Places:
    def __init__(self, settings: PublishSettings) -> None:
        self._settings = settings

    def in_the_range(self, taken: Collection[int]) -> socket.socket:
        if not self._settings.ports:
            message = "this server has no publish.ports to publish a port on"
            raise UnsupportedError(message, f"Use `cloche forward`. {_OF_THE_OPERATOR}")
        (first, last), address = self._settings.ports, str(self._settings.address)
        for port in (first + each for each in _from_anywhere(last - first + 1)):
            try:
                if port not in taken:
                    return bind(address, port)
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise _unusable(address, port, error) from None
        raise CapacityError(f"the ports {first} to {last} are all in use", "Unpublish one.")

    def free_address(self, family: str, taken: Collection[str]) -> str:
        pool = [each for each in self._settings.pool if f"ipv{each.version}" == family]
        if not pool:
            message = f"this server's publish.pool has no {family} address"
            raise UnsupportedError(message, _OF_THE_OPERATOR)
        for network in pool:
            for index in _from_anywhere(network.num_addresses):
                if (address := str(network[index])) not in taken:
                    return address
        raise CapacityError(f"the pool's {family} addresses are all in use", "Unpublish one.")

    def at(self, address: str, port: int, is_dedicated: bool) -> socket.socket:
        """Refused if the operator no longer offers it."""
        settings = self._settings
        first, last = settings.ports or (1, 0)
        if not (
            any(ipaddress.ip_address(address) in network for network in settings.pool)
            if is_dedicated
            else address == str(settings.address) and first <= port <= last
        ):
            raise UnsupportedError(f"config.toml no longer offers port {port} of {address}")
        try:
            return bind(address, port, is_routed=is_dedicated)
        except OSError as error:
            raise _unusable(address, port, error) from None


def _unusable(address: str, port: int, error: OSError) -> InUseError:
    return InUseError(
        f"port {port} of {address} can't be used: {os.strerror(error.errno or 0)}",
        "Another program on the host may have it, and a port under 1024 needs privilege.",
    )
