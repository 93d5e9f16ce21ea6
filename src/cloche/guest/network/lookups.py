"""DNS. The gateway reads each query and writes its answer, all but the address."""

from __future__ import annotations

import _socket as socket

from cloche.guest.link import Link
from cloche.guest.loop import READ, Loop
from cloche.guest.network.names import Names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_MAX_QUERY = 4096


class Lookups:
    def __init__(self, loop: Loop, link: Link, names: Names) -> None:
        self._loop, self._link, self._names = loop, link, names

    def ask(self, query: bytes, protocol: str, on_answer: Callable[[bytes], object]) -> None:
        """The answer is empty if there is none."""
        request = {"op": "resolve", "protocol": protocol, "query": query[:_MAX_QUERY].hex()}
        if not (stream := self._link.connect(request)):
            on_answer(b"")
            return

        def on_change() -> None:
            if stream.closed:
                outcome = stream.outcome or {}
                answer = bytes.fromhex(outcome.get("answer", ""))
                if name := outcome.get("name"):
                    answer = answer[:-4] + self._names.address_of(name)
                on_answer(answer)

        stream.on_change = on_change

    def serve(self, peer: socket.socket) -> None:
        """Over TCP, where each message follows its length."""
        buffer = bytearray()

        def close() -> None:
            self._loop.unwatch(peer.fileno())
            peer.close()

        def on_answer(answer: bytes) -> None:
            try:
                if answer and peer.send(len(answer).to_bytes(2, "big") + answer) > len(answer) + 1:
                    return
            except OSError:
                pass
            close()

        def on_readable() -> None:
            try:
                buffer.extend(data := peer.recv(_MAX_QUERY))
            except BlockingIOError:
                return
            except OSError:
                data = b""
            while len(buffer) >= (end := 2 + int.from_bytes(buffer[:2], "big")):
                self.ask(bytes(buffer[2:end]), "tcp", on_answer)
                del buffer[:end]
            if not data:
                close()

        peer.setblocking(False)
        self._loop.watch(peer.fileno(), READ, on_readable)
