"""An app and its visitor, for the previews' measures. As a program, it runs in a guest."""

from __future__ import annotations

import resource
import selectors
import socket
import sys
import time

_BLOCK, _QUIET = bytes(1 << 20), 0.005
_UPGRADE = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"
# The key and its proof are RFC 6455's example.
_KEY = b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
_PROOF = b"Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"
_MESSAGE, _ECHO = b"\x81\x81\0\0\0\0x", b"\x81\x01x"


def allow_many_sockets() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)


class Peer:
    def __init__(self, connected: socket.socket) -> None:
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connected

    def send(self, head: bytes, size: int) -> None:
        head += b"Content-Length: %d\r\n\r\n" % size
        self.socket.sendall(head + _BLOCK[: size % len(_BLOCK)])
        for _ in range(size // len(_BLOCK)):
            self.socket.sendall(_BLOCK)

    def receive(self) -> bytes:
        """Returns the head, once the body has come too."""
        data = b""
        while b"\r\n\r\n" not in data:
            data += (more := self.socket.recv(1 << 14))
            if not more:
                raise ConnectionError("the connection ended")
        head, _, start = data.partition(b"\r\n\r\n")
        left = int(head.partition(b"Content-Length:")[2].partition(b"\r")[0] or 0) - len(start)
        buffer = bytearray(min(left, len(_BLOCK)))
        while left:
            if not (count := self.socket.recv_into(buffer)):
                raise ConnectionError("the body was cut short")
            left -= count
        return head


class Visitor(Peer):
    def __init__(self, port: int, token: str = "") -> None:
        super().__init__(socket.create_connection(("127.0.0.1", port)))
        self._headers = f"Host: localhost\r\nCloche-Token: {token}\r\n".encode()

    def ask(self, up: int = 0, down: int = 2, more: bytes = b"") -> float:
        """Seconds to send and to get that many bytes."""
        started, method = time.perf_counter(), b"PUT" if up else b"GET"
        self.send(b"%s /%d HTTP/1.1\r\n%s%s" % (method, down, self._headers, more), up)
        if (head := self.receive())[9:12] not in (b"200", b"101"):
            raise ConnectionError(head.decode())
        return time.perf_counter() - started

    def upgrade(self) -> None:
        self.ask(more=_UPGRADE + _KEY)

    def is_echoed(self) -> bool:
        self.socket.sendall(_MESSAGE)
        return self.socket.recv(len(_ECHO), socket.MSG_WAITALL) == _ECHO


def ask_anew(port: int, token: str = "") -> float:
    started = time.perf_counter()
    with (visitor := Visitor(port, token)).socket:
        visitor.ask()
        return time.perf_counter() - started


def requests(count: int, port: int, token: str = "") -> list[float]:
    """By turns on a connection that is kept, and on a new one."""
    times = []
    with (kept := Visitor(port, token)).socket:
        kept.ask()
        for _ in range(count):
            time.sleep(_QUIET)
            times.append(kept.ask())
            time.sleep(_QUIET)
            times.append(ask_anew(port, token))
    return times


def serve(port: int) -> None:
    """A request's path is the size of its answer. One request is answered at a time."""
    allow_many_sockets()
    watched, listener = selectors.DefaultSelector(), socket.create_server(("127.0.0.1", port))
    watched.register(listener, selectors.EVENT_READ)
    upgraded = set()

    def answer(peer: Peer) -> None:
        if peer in upgraded:
            if peer.socket.recv(len(_MESSAGE), socket.MSG_WAITALL) != _MESSAGE:
                raise ConnectionError
            peer.socket.sendall(_ECHO)
        elif _UPGRADE in (head := peer.receive()):
            peer.socket.sendall(b"HTTP/1.1 101 Switching\r\n%s%s\r\n" % (_UPGRADE, _PROOF))
            upgraded.add(peer)
        else:
            peer.send(b"HTTP/1.1 200 OK\r\n", int(head.split()[1][1:]))

    while True:
        for key, _ in watched.select():
            if not key.data:
                peer = Peer(listener.accept()[0])
                watched.register(peer.socket, selectors.EVENT_READ, peer)
                continue
            try:
                answer(key.data)
            except OSError:
                watched.unregister(key.fileobj)
                key.data.socket.close()


if __name__ == "__main__":
    print(*globals()[sys.argv[1]](*map(int, sys.argv[2:])))
