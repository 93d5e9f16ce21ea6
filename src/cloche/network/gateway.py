"""One sandbox's gateway. All that its guest asks for comes in here."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from cloche.network.commons import Commons
from cloche.network.connection import Connection
from cloche.network.datagrams import serve_datagrams
from cloche.network.lookups import answer_query
from cloche.network.meter import Metered
from cloche.network.pipes import Counted, Pipe
from cloche.network.policy.hosts import THE_PROXY, Target, parse_host
from cloche.network.policy.judge import Refused, Verdict
from cloche.network.proxy_port import serve_proxy
from cloche.network.resolver import Unreachable
from cloche.network.scope import Grant, Scope
from cloche.network.sources import OfAnImage
from cloche.system.tasks import Tasks

_MAX_LOOKUPS = 512
_MAX_QUERY = 4096
_MAX_ANSWER = {"udp": 512, "tcp": 65535}


class GuestEnd(Pipe, Protocol):
    on_reset: Callable[[], object]

    def has_spoken(self) -> bool:
        """Whether a read would return at once."""

    def reply(self, outcome: Mapping[str, object]) -> None:
        """Closes it with an answer."""


class Gateway:
    """What the guest asks for waits until the first grant."""

    def __init__(self, commons: Commons, folder: Path) -> None:
        self.scope = Scope(commons, folder)
        self._tasks, self._is_granted = Tasks(), asyncio.Event()
        self._connections = self._lookups = 0
        self._is_at_its_limit = False

    def grant(self, grant: Grant, image_sources: OfAnImage) -> None:
        self.scope.change(grant, image_sources)
        self._is_granted.set()

    def variables(self) -> dict[str, str]:
        return {k: v for each in self.scope.grant.secrets for k, v in each.variables().items()}

    def accept(self, guest: GuestEnd, request: Mapping[str, Any]) -> None:
        """The request is the guest's word, and may be anything."""
        undo = contextlib.ExitStack()
        undo.callback(guest.close, in_order=False)
        try:
            if request.get("op") == "resolve":
                query = bytes.fromhex(request["query"][: 2 * _MAX_QUERY])
                most = _MAX_ANSWER[request["protocol"]]
                undo.enter_context(self._lookup_slot())
                work = self._resolve(guest, query, most)
            else:
                undo.enter_context(self.slot(target := _target_in(request)))
                work = self._connect(guest, target)
        except (LookupError, TypeError, ValueError, Unreachable):
            undo.close()
            return
        task = self._tasks.spawn(work)
        task.add_done_callback(lambda _: undo.close())
        guest.on_reset = task.cancel

    @contextlib.contextmanager
    def slot(self, target: Target) -> Iterator[None]:
        """A place among the sandbox's connections, in or out. Raises Unreachable."""
        scope = self.scope
        if self._connections >= (most := scope.max_connections):
            reason = f"the sandbox has its limit of {most} connections open"
            if not self._is_at_its_limit:
                (entry := scope.logbook.about(target)).judged(Verdict(False, reason))
                scope.logbook.write(entry)
            self._is_at_its_limit = True
            raise Unreachable(reason)
        self._connections, self._is_at_its_limit = self._connections + 1, False
        try:
            yield
        finally:
            self._connections -= 1

    @contextlib.contextmanager
    def _lookup_slot(self) -> Iterator[None]:
        if self._lookups >= _MAX_LOOKUPS:
            raise Unreachable
        self._lookups += 1
        try:
            yield
        finally:
            self._lookups -= 1

    async def _resolve(self, guest: GuestEnd, query: bytes, most_bytes: int) -> None:
        await self._is_granted.wait()
        await self.scope.meter.turn()
        if answer := await answer_query(self.scope, query, most_bytes):
            guest.reply({"answer": answer.message.hex(), "name": answer.name})

    async def _connect(self, guest: GuestEnd, target: Target) -> None:
        scope, is_stream = self.scope, target.protocol == "tcp"
        await self._is_granted.wait()
        await scope.meter.turn()
        metered = Metered(guest, scope.meter, is_stream=is_stream)
        with contextlib.suppress(OSError, Refused):
            if not is_stream:
                await serve_datagrams(scope, Counted(metered), target)
            elif target.host == THE_PROXY:
                await serve_proxy(scope, metered)
            else:
                await Connection(scope, metered, target, guest.has_spoken()).serve()
            guest.close(in_order=True)

    async def cut_all(self) -> None:
        """Precondition: the guest can ask for nothing more."""
        await self._tasks.drain(0)
        self.scope.logbook.close()
        self.scope.meter.tally.close()


def _target_in(request: Mapping[str, Any]) -> Target:
    protocol, host, port = request["protocol"], request["host"], request["port"]
    is_known = request["op"] == "connect" and protocol in ("tcp", "udp", "icmp")
    ports = range(1) if protocol == "icmp" else range(1, 65536)
    if not (is_known and isinstance(host, str) and type(port) is int and port in ports):
        raise ValueError
    return Target(protocol, parse_host(host), port)
