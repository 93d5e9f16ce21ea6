"""Listens on this machine, and carries each connection through a tunnel of its own."""

from __future__ import annotations

import contextlib
import selectors
import socket
import struct
import sys
import threading
from collections.abc import Callable

from cloche.client._sync.connection import Connection
from cloche.client._sync.socket import Socket
from cloche.client._sync.tunnel import Tunnel
from cloche.client.endpoint import Endpoint
from cloche.errors import ClocheError, InUseError, InvalidArgumentError

MAX_CONNECTIONS, _READ = 512, 256 << 10
_RESET = struct.pack("hh" if sys.platform == "win32" else "ii", 1, 0)


def _listen(address: str, port: int) -> socket.socket:
    if type(port) is not int or not 0 <= port < 65536:
        raise InvalidArgumentError(f"{port!r} is not a port", "Give 0, or 1 to 65535.")
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return socket.create_server((address, port), family=family, backlog=MAX_CONNECTIONS)
    except (OSError, UnicodeError, TypeError) as error:
        why = str(getattr(error, "strerror", error)).partition(" (while")[0]
        message = f"port {port} of {address} can't be used: {why}"
        raise InUseError(message, "Choose another, or 0 for any free one.") from None


def _in_thread(work: Callable[..., None], *arguments: object) -> threading.Thread:
    (thread := threading.Thread(target=work, args=arguments, daemon=True)).start()
    return thread


class Forwarder:
    def __init__(
        self,
        endpoint: Endpoint,
        path: str,
        address: str,
        port: int,
        on_error: Callable[[ClocheError], object] | None,
    ) -> None:
        self._connection, self._path, self._on_error = Connection(endpoint), path, on_error
        self._listening = _listen(address, port)
        self.address: str = self._listening.getsockname()[0]
        self.port: int = self._listening.getsockname()[1]
        self._stop, self._stopped = socket.socketpair()
        self._open: dict[socket.socket, Tunnel | None] = {}
        self._accepting = _in_thread(self._accept)

    def _accept(self) -> None:
        with self._listening, self._stopped, selectors.DefaultSelector() as selector:
            self._listening.setblocking(False)
            for each in (self._listening, self._stopped):
                selector.register(each, selectors.EVENT_READ)
            while all(key.fileobj is self._listening for key, _ in selector.select()):
                with contextlib.suppress(OSError):
                    (client := self._listening.accept()[0]).setblocking(True)
                    if len(self._open) >= MAX_CONNECTIONS:
                        client.close()
                    else:
                        self._open[client] = None
                        _in_thread(self._carry, client)

    def _carry(self, client: socket.socket) -> None:
        try:
            with Tunnel(Socket.open(self._connection, self._path)) as tunnel:
                self._open[client] = tunnel
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                sending = _in_thread(_send, client, tunnel)
                while data := tunnel.read():
                    client.sendall(data)
                client.shutdown(socket.SHUT_WR)
                sending.join()
        except (ClocheError, OSError) as error:
            with contextlib.suppress(OSError):
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)
                # Or the other thread's read would keep it open.
                client.shutdown(socket.SHUT_RD)
            if isinstance(error, ClocheError) and self._on_error:
                self._on_error(error)
        finally:
            del self._open[client]
            client.close()

    def close(self) -> None:
        self._stop.close()
        self._accepting.join()
        for client, tunnel in list(self._open.items()):
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
            if tunnel:
                _in_thread(tunnel.close)


def _send(client: socket.socket, tunnel: Tunnel) -> None:
    try:
        while data := client.recv(_READ):
            tunnel.write(data)
        tunnel.end()
    except OSError:
        tunnel.close()
