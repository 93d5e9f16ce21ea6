"""Takes what the kernel has caught to the gateway, and brings connections in from it."""

from __future__ import annotations

import _socket as socket
import select
from functools import partial

from cloche.guest.link import Link, Stream
from cloche.guest.loop import READ, WRITE, Loop
from cloche.guest.network import relay
from cloche.guest.network.catcher import Catcher, original_destination
from cloche.guest.network.datagrams import DNS_PORT, Datagrams
from cloche.guest.network.lookups import Lookups
from cloche.guest.network.names import Names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message
    from cloche.guest.network.listener import Listener

_LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))


class Carrier:
    def __init__(self, loop: Loop, link: Link, catcher: Catcher) -> None:
        self._loop, self._link, self._catcher = loop, link, catcher
        self._names = Names(catcher.first_address)
        self._lookups = Lookups(loop, link, self._names)
        self._had_connections = False
        self._listeners: dict[str, Listener] = {}
        datagrams = Datagrams(link, catcher, self._names, self._lookups)
        for tap in catcher.taps:
            loop.watch(tap, READ, partial(datagrams.read, tap))
        for listener in catcher.listeners:
            loop.watch(listener.fileno(), READ, partial(self._accept, listener))

    def after_restore(self) -> None:
        for listener in self._catcher.listeners:
            while self._accept(listener):
                pass
        self._catcher.after_restore(self._had_connections)
        self._had_connections = False

    def _accept(self, listener: socket.socket) -> bool:
        try:
            fd = listener._accept()[0]  # type: ignore[attr-defined]
        except BlockingIOError:
            return False
        self._had_connections = True
        peer, address, port = original_destination(fd, listener.family)
        if port == DNS_PORT:
            self._lookups.serve(peer)
        elif address and self._catcher.is_outside(address):
            host = self._names.host_at(address)
            request = {"op": "connect", "protocol": "tcp", "host": host, "port": port}
            self._link.in_one_write(partial(self._relay, peer, request))
        else:
            relay.reset(peer)
        return True

    def _relay(self, peer: socket.socket, request: Message) -> None:
        stream = self._link.connect(request)
        relay.Relay(self._loop, peer, stream) if stream else relay.reset(peer)

    def dial(self, stream: Stream, request: Message, attempt: int = 0) -> None:
        """To a port on loopback, or a Unix socket. A NOTE says that it has answered."""
        places: list[tuple[int, str | tuple[str, int]]] = (
            [(socket.AF_UNIX, request["path"])]
            if request["op"] == "dial_path"
            else [(family, (address, request["port"])) for family, address in _LOOPBACKS]
        )
        family, place = places[attempt]
        peer = socket.socket(family, socket.SOCK_STREAM)
        peer.setblocking(False)
        # On gVisor, a Unix socket that has failed to connect never becomes writable.
        if peer.connect_ex(place) and family == socket.AF_UNIX:
            peer.close()
            stream.close({"error": "refused"})
            return

        def on_outcome() -> None:
            # The event may be that of an earlier socket with this number.
            (poll := select.poll()).register(peer.fileno(), select.POLLOUT)
            if not poll.poll(0):
                return
            self._loop.unwatch(peer.fileno())
            try:
                peer.getpeername()
            except OSError:
                peer.close()
                if attempt + 1 < len(places):
                    self.dial(stream, request, attempt + 1)
                else:
                    stream.close({"error": "refused"})
                return
            relay.answer(self._loop, peer, stream)

        self._loop.watch(peer.fileno(), WRITE, on_outcome)

    def listen(self, stream: Stream, request: Message) -> None:
        from cloche.guest.network.listener import Listener

        name = request["id"]
        self._listeners[name] = Listener(
            self._loop, stream, request, lambda: self._listeners.pop(name)
        )

    def accept(self, stream: Stream, request: Message) -> None:
        listener = self._listeners.get(request["id"])
        if peer := listener and listener.accept():
            relay.answer(self._loop, peer, stream)
        else:
            stream.close({"error": "refused"})
