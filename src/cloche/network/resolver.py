"""Names to addresses, as the host itself finds them."""

from __future__ import annotations

import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor

from cloche.network.policy.hosts import THE_HOST, Address, parse_host

_KEPT_SECONDS, _KEPT_NAMES = 10, 10_000
_THREADS = 128


class Unreachable(OSError):
    """What is allowed could not be reached. The text is for the guest and the log."""


class NoSuchName(Unreachable):
    pass


class Resolver:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="resolver")
        self._known: dict[str, tuple[float, list[Address]]] = {}

    async def addresses(self, name: str, turns: asyncio.Semaphore) -> list[Address]:
        """A lookup holds a thread, and one of the caller's `turns`, until it is over."""
        if found := self._recall(name):
            return found
        await turns.acquire()
        if found := self._recall(name):
            turns.release()
            return found
        lookup = asyncio.get_running_loop().run_in_executor(self._threads, _look_up, name)
        lookup.add_done_callback(lambda _: turns.release())
        found = await asyncio.shield(lookup)
        if len(self._known) >= _KEPT_NAMES:
            self._known.clear()
        self._known[name] = (time.monotonic() + _KEPT_SECONDS, found)
        return found

    def _recall(self, name: str) -> list[Address]:
        until, found = self._known.get(name, (0, []))
        return found if time.monotonic() < until else []


def _look_up(name: str) -> list[Address]:
    try:
        answers = socket.getaddrinfo(
            b"localhost" if name == THE_HOST else name.encode(), None, type=socket.SOCK_STREAM
        )
    except OSError as error:
        if error.errno in (socket.EAI_NONAME, socket.EAI_NODATA):
            raise NoSuchName(f"there is no host {name}") from None
        raise Unreachable(f"{name} could not be looked up: {error.strerror}") from None
    hosts = dict.fromkeys(parse_host(str(each[4][0]).partition("%")[0]) for each in answers)
    return [each for each in hosts if not isinstance(each, str)]
