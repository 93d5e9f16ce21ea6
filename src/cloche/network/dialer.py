"""Makes connections to the outside, each to an address that has been judged."""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

import aiohappyeyeballs
import anyio
import h11

from cloche.config import NetworkSettings
from cloche.network.http.http1 import Wire
from cloche.network.own_addresses import is_own
from cloche.network.pipes import Pipe, Prefixed, Wrapped
from cloche.network.policy.hosts import Address, Host, Target, parse_host, shown
from cloche.network.policy.judge import Judge, Refused, upheld
from cloche.network.proxies import Proxies, Proxy
from cloche.network.resolver import Resolver, Unreachable
from cloche.network.socket_pipe import SocketPipe
from cloche.network.tls import TlsPipe
from cloche.network.trust import Trust

_DEADLINE = 30
_LOOKUPS_AT_ONCE = 8
Reach = Callable[[str, int], Awaitable[Pipe]]
"""Connects to a port of the sandbox of that name. Raises Unreachable."""


class Uplink:
    """What all of a host's gateways share in getting out."""

    def __init__(self, settings: NetworkSettings) -> None:
        self.resolver, self.proxies = Resolver(), Proxies(settings)
        self.trust, self.sources = Trust(settings.ca_file), settings.source_address


@dataclass(frozen=True)
class Route:
    """With no addresses, it is for the proxy to find the host, or it is another sandbox."""

    target: Target
    addresses: Sequence[Address] = ()
    proxy: Proxy | None = None
    sandbox: str | None = None


def family_of(address: Address) -> socket.AddressFamily:
    return socket.AF_INET if address.version == 4 else socket.AF_INET6


def _infos(addresses: Sequence[Address], port: int) -> list[Any]:
    return [(family_of(a), socket.SOCK_STREAM, 0, "", (str(a), port)) for a in addresses]


class _Listed(Wrapped):
    def __init__(self, inner: Pipe, listing: dict[Pipe, Route]) -> None:
        super().__init__(inner)
        self._listing = listing

    def close(self, *, in_order: bool) -> None:
        self._listing.pop(self, None)
        super().close(in_order=in_order)


class Dialer:
    def __init__(self, uplink: Uplink, judge: Judge, reach: Reach | None = None) -> None:
        self.uplink, self.judge, self.reach = uplink, judge, reach
        self._turns = asyncio.Semaphore(_LOOKUPS_AT_ONCE)
        self._open: dict[Pipe, Route] = {}
        self._dialing = 0
        self.most = 1024
        """Connections at a time. One of a guest's can have many requests, each with its own."""

    async def resolve(self, host: Host) -> Sequence[Address]:
        if isinstance(host, str):
            return await self.uplink.resolver.addresses(host, self._turns)
        return [host]

    async def route(self, target: Target) -> Route:
        """Raises Refused or Unreachable."""
        upheld(self.judge.connection(target))
        if sandbox := self.judge.sandbox_at(target):
            return Route(target, sandbox=sandbox)
        proxy = self.uplink.proxies.proxy_for(target)
        try:
            found = await self.resolve(target.host)
        except Unreachable:
            if proxy:
                return Route(target, proxy=proxy)
            raise
        permitted, refusals = [], []
        for address in found:
            try:
                self.judge.address(target, address, is_own(address))
                permitted.append(address)
            except Refused as refusal:
                refusals.append(refusal)
        # A proxy makes its own choice among them.
        if refusals and (proxy or not permitted):
            raise refusals[-1]
        return Route(target, permitted, proxy)

    def check(self, route: Route) -> None:
        """Against the policy as it is now. Raises Refused."""
        upheld(self.judge.connection(route.target))
        for address in route.addresses:
            self.judge.address(route.target, address, is_own=False)

    def review(self) -> None:
        """Cuts the connections that the policy no longer allows."""
        for pipe, route in list(self._open.items()):
            try:
                self.check(route)
            except Refused:
                pipe.close(in_order=False)

    async def dial(self, route: Route, *, tunnel: bool = True) -> tuple[Pipe, str | None]:
        """Gives the address too. Without a `tunnel`, a route by a proxy ends at the proxy."""
        if len(self._open) + self._dialing >= self.most:
            raise Unreachable(f"the sandbox has its limit of {self.most} connections open")
        with contextlib.ExitStack() as undo:
            try:
                self._dialing += 1
                with anyio.fail_after(_DEADLINE):
                    pipe, address = await self._dial(route, tunnel, undo)
            except TimeoutError:
                raise Unreachable(f"{route.target} did not answer in {_DEADLINE} s") from None
            except Unreachable:
                raise
            except OSError as error:
                whom = "the proxy" if route.proxy else route.target
                raise Unreachable(f"{whom} can't be reached: {explained(error)}") from None
            finally:
                self._dialing -= 1
            pipe = _Listed(pipe, self._open)
            undo.callback(pipe.close, in_order=False)
            self._open[pipe] = Route(route.target, [address]) if address else route
            self.check(self._open[pipe])
            undo.pop_all()
        return pipe, str(address) if address else None

    async def _dial(
        self, route: Route, tunnel: bool, undo: contextlib.ExitStack
    ) -> tuple[Pipe, Address | None]:
        pipe: Pipe
        if route.sandbox and self.reach:
            pipe = await self.reach(route.sandbox, route.target.port)
            undo.callback(pipe.close, in_order=False)
            return pipe, None
        first = route.proxy.url.target if route.proxy else route.target
        connected = await aiohappyeyeballs.start_connection(
            _infos(await self.resolve(first.host) if route.proxy else route.addresses, first.port),
            local_addr_infos=_infos(self.uplink.sources, 0) or None,
            happy_eyeballs_delay=0.25,
        )
        pipe = SocketPipe(connected)
        undo.callback(pipe.close, in_order=False)
        address = parse_host(connected.getpeername()[0])
        if not route.proxy:
            return pipe, None if isinstance(address, str) else address
        if route.proxy.url.scheme == "https":
            pipe = await self.secure(pipe, first.host, http2=False)
        return (await _tunnel(pipe, route.proxy, route.target) if tunnel else pipe), None

    async def secure(self, pipe: Pipe, host: Host, *, http2: bool) -> TlsPipe:
        try:
            return await TlsPipe.start(
                pipe, await self.uplink.trust.context(http2=http2), str(host)
            )
        except OSError as error:
            why = explained(error)
            why += ". network.ca_file in config.toml adds a private CA" * (
                "issuer" in why or "signed" in why
            )
            raise Unreachable(f"TLS with {shown(host)} failed: {why}") from None


def explained(error: OSError) -> str:
    """Without the addresses that the libraries add."""
    if isinstance(error, ssl.SSLError):
        return str(getattr(error, "verify_message", None) or error.reason)
    return os.strerror(error.errno) if error.errno else str(error)[:300]


async def _tunnel(pipe: Pipe, proxy: Proxy, target: Target) -> Pipe:
    wire, place = Wire(h11.CLIENT, pipe), f"{shown(target.host)}:{target.port}".encode()
    headers = [(b"Host", place), *proxy.headers]
    await wire.send(
        h11.Request(method="CONNECT", target=place, headers=headers), h11.EndOfMessage()
    )
    while isinstance(answer := await wire.next(), h11.InformationalResponse):
        pass
    if not isinstance(answer, h11.Response) or answer.status_code // 100 != 2:
        status = getattr(answer, "status_code", "nothing")
        raise Unreachable(f"the host's proxy answered {status} for {target}")
    return Prefixed(pipe, wire.state.trailing_data[0])
