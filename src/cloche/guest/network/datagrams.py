"""UDP and pings: a stream for each pair of ends, and a refusal if the gateway closes it."""

from __future__ import annotations

import os
from functools import partial

from cloche.guest.link import Link, Stream
from cloche.guest.network import packets
from cloche.guest.network.catcher import Catcher
from cloche.guest.network.lookups import Lookups
from cloche.guest.network.names import Names

DNS_PORT = 53


class Datagrams:
    def __init__(self, link: Link, catcher: Catcher, names: Names, lookups: Lookups) -> None:
        self._link, self._catcher, self._names, self._lookups = link, catcher, names, lookups
        self._flows: dict[bytes, Stream] = {}

    def read(self, tap: int) -> None:
        try:
            for _ in range(64):
                self._take(os.read(tap, 1 << 16))
        except BlockingIOError:
            pass

    def _take(self, packet: bytes) -> None:
        if not (parsed := packets.parse(packet)) or not self._catcher.is_outside(parsed[1]):
            return
        if self._catcher.is_injected(packet):
            return
        source, destination, protocol, payload = parsed
        if protocol == packets.UDP:
            kind, port = "udp", int.from_bytes(payload[2:4], "big")
            ends, data = payload[:4], payload[8:]
        elif protocol in packets.ECHO and payload[0] == packets.ECHO[protocol][0]:
            kind, port, ends, data = "icmp", 0, payload[4:6], payload[6:]
        else:
            return
        if port == DNS_PORT:
            self._lookups.ask(data, kind, partial(self._reply, packet))
            return
        if not (stream := self._flows.get(key := source + destination + ends)):
            host = self._names.host_at(destination)
            request = {"op": "connect", "protocol": kind, "host": host, "port": port}
            if not (stream := self._link.connect(request)):
                return
            self._flows[key], first = stream, packet[:256]
            stream.on_change = lambda: self._on_change(key, first)
        stream.try_send(data)

    def _on_change(self, key: bytes, first: bytes) -> None:
        stream = self._flows[key]
        while stream.inbox:
            self._reply(first, stream.take())
        if stream.closed:
            del self._flows[key]
            if stream.outcome != {}:
                self._inject(packets.refusal_of(first))

    def _reply(self, packet: bytes, data: bytes) -> None:
        if data:
            self._inject(packets.reply_to(packet, data))

    def _inject(self, packet: bytes) -> None:
        try:
            self._catcher.inject(packet)
        except OSError:
            pass
