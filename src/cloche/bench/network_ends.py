"""The two ends of what the network's measures time. It runs as a program, here and in a guest."""

from __future__ import annotations

import contextlib
import http.client
import os
import resource
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable

HOST = "host.cloche.internal"
_BLOCK = bytes(1 << 20)
_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def _answer_bytes(peer: socket.socket) -> None:
    """The first byte asks for an echo, for MiB to be taken or given, or for it to be held open."""
    if (word := peer.recv(1)) == b"<":
        for _ in range(int(peer.recv(16))):
            peer.sendall(_BLOCK)
    elif word == b">":
        _drain(peer)
    elif word == b"=":
        peer.sendall(word)
        threading.Thread(target=_echo_once, args=(peer.dup(),), daemon=True).start()
    else:
        peer.sendall(word)


def _echo_once(peer: socket.socket) -> None:
    with peer:
        peer.sendall(peer.recv(1))


def _answer_requests(peer: socket.socket) -> None:
    while peer.recv(1 << 16):
        peer.sendall(_ANSWER)


def _drain(peer: socket.socket) -> int:
    buffer, total = bytearray(1 << 20), 0
    while count := peer.recv_into(buffer):
        total += count
    return total


def _accept_all(listener: socket.socket, answer: Callable[[socket.socket], None]) -> None:
    while True:
        with listener.accept()[0] as peer:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answer(peer)


def serve(certificate: str = "") -> None:
    """Prints its ports, and ends with its standard input."""
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(3 if certificate else 1)]
    print(*(each.getsockname()[1] for each in listeners), flush=True)
    for index, listener in enumerate(listeners):
        if index:
            (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)
            listener = context.wrap_socket(listener, server_side=True)
        answer = _answer_requests if index else _answer_bytes
        threading.Thread(target=_accept_all, args=(listener, answer), daemon=True).start()
    sys.stdin.read()


def transfer(port: str, direction: str, mib: str) -> None:
    with socket.create_connection((HOST, int(port))) as peer:
        started = time.perf_counter()
        peer.sendall(f"{direction}{mib}".encode())
        for _ in range(int(mib) if direction == ">" else 0):
            peer.sendall(_BLOCK)
        peer.shutdown(socket.SHUT_WR)
        if _drain(peer) != (int(mib) << 20) * (direction == "<"):
            sys.exit("the transfer was cut short")
        print(time.perf_counter() - started)


def _in_turns(count: str, *sides: Callable[[], None]) -> None:
    for _ in range(int(count)):
        for side in sides:
            started = time.perf_counter()
            side()
            print(time.perf_counter() - started)
            time.sleep(0.005)


def connections(count: str, port: str, own_port: str) -> None:
    def echo(*place: object) -> None:
        with socket.socket() as peer:
            peer.connect(place)
            peer.sendall(b"x")
            peer.recv(1)

    outside = socket.gethostbyname(HOST)
    _in_turns(count, lambda: echo(outside, int(port)), lambda: echo("127.0.0.1", int(own_port)))


def hold(count: str, port: str) -> None:
    """Prints how many still answer when all are open."""

    def answers(peer: socket.socket) -> bool:
        peer.sendall(b"=")
        return peer.recv(1) == b"="

    place = (socket.gethostbyname(HOST), int(port))
    peers = filter(answers, (socket.create_connection(place) for _ in range(int(count))))
    print(sum(map(answers, list(peers))))


def flood() -> None:
    """With requests that are refused, on many connections."""

    def ask() -> None:
        while True:
            with contextlib.suppress(OSError), socket.create_connection(("no.invalid", 80)) as peer:
                peer.sendall(b"GET / HTTP/1.1\r\nHost: no.invalid\r\n\r\n")
                _drain(peer)

    for _ in range(32):
        threading.Thread(target=ask).start()
    print(flush=True)


def requests(count: str, *ports: str) -> None:
    def asking(port: str) -> Callable[[], None]:
        connection = http.client.HTTPSConnection(HOST, int(port))

        def ask() -> None:
            connection.request("GET", "/", headers={"X-Api-Key": os.environ["KEY"]})
            if connection.getresponse().read() != b"ok":
                sys.exit("a request was refused")

        ask()
        return ask

    _in_turns(count, *map(asking, ports))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
