"""The sockets that the server answers on, and what each demands of its callers."""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import os
import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from cloche.api.websockets import MAX_MESSAGE
from cloche.errors import ConfigError
from cloche.home import Home
from cloche.server.protocol import BoundedProtocol
from cloche.server.websocket_protocol import WebSocketProtocol

_BACKLOG = 4096


@dataclass(frozen=True)
class Tcp:
    address: str = "127.0.0.1"
    port: int = 0
    certificate: Path | None = None
    key: Path | None = None
    allow_plain_http: bool = False

    def check(self) -> None:
        if bool(self.certificate) != bool(self.key):
            raise ConfigError("TLS needs both a certificate and its key")
        if self.certificate:
            try:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(self.certificate, self.key, password="")
            except OSError as error:
                raise ConfigError(
                    f"{self.certificate} and {self.key} can't be used for TLS: {error}",
                    "Give a PEM certificate chain, and its key without a passphrase.",
                ) from None
        elif not (self.allow_plain_http or ipaddress.ip_address(self._resolve()[1]).is_loopback):
            raise ConfigError(
                f"plain HTTP on {self.address} would show API keys to the network",
                "Give --tls-cert and --tls-key, or --allow-plain-http behind a TLS proxy.",
            )

    def _resolve(self) -> tuple[socket.AddressFamily, str]:
        try:
            found = socket.getaddrinfo(self.address, self.port, type=socket.SOCK_STREAM)[0]
        except (OSError, UnicodeError) as error:
            raise ConfigError(f"{self.address!r} is no address: {error}", "Check --host.") from None
        return found[0], str(found[4][0])

    def bind(self) -> socket.socket:
        family, address = self._resolve()
        try:
            return socket.create_server((address, self.port), family=family, backlog=_BACKLOG)
        except OSError as error:
            message = (
                f"port {self.port} of {address} can't be used: {os.strerror(error.errno or 0)}"
            )
            raise ConfigError(message, "Choose another with --port.") from None

    def url(self, bound: socket.socket) -> str:
        host = f"[{self.address}]" if ":" in self.address else self.address
        return f"{'https' if self.certificate else 'http'}://{host}:{bound.getsockname()[1]}"


def bind_own_socket(home: Home) -> socket.socket:
    """Precondition: this process holds the home's lock. Only this user can connect."""
    home.socket.unlink(missing_ok=True)
    bound = socket.socket(socket.AF_UNIX)
    bound.bind(home.socket_address())
    home.socket.chmod(0o600)
    bound.listen(_BACKLOG)
    return bound


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


class Listeners:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._running: dict[_Uvicorn, asyncio.Task[None]] = {}

    def add(self, bound: socket.socket, tcp: Tcp | None) -> None:
        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            await self._app({**scope, "on_own_socket": tcp is None}, receive, send)

        self._serve(app, bound, tcp, None)

    def add_for_the_fleet(self, bound: socket.socket, context: ssl.SSLContext) -> None:
        """The context must ask for a certificate."""
        from cloche.api.fleet.passing import as_first_received

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            await self._app(as_first_received(scope), receive, send)

        self._serve(app, bound, None, context)

    def _serve(
        self, app: ASGIApp, bound: socket.socket, tcp: Tcp | None, context: ssl.SSLContext | None
    ) -> None:
        config = uvicorn.Config(
            app,
            http=BoundedProtocol,
            ws=WebSocketProtocol,
            ws_max_size=MAX_MESSAGE,
            ws_per_message_deflate=False,
            # Pings keep proxies from closing it. A client that is being held back can't answer.
            ws_ping_timeout=None,
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=120,
            ssl_certfile=tcp.certificate if tcp else None,
            ssl_keyfile=tcp.key if tcp else None,
        )
        if context:
            config.load()
            config.ssl = context
        server = _Uvicorn(config)
        self._running[server] = asyncio.create_task(server.serve([bound]))

    async def close(self) -> None:
        """Connections are cut: clients find their place again with the next server."""
        for server in self._running:
            server.should_exit = True
            for listening in getattr(server, "servers", ()):
                listening.close()
        await asyncio.sleep(0.05)
        for server in self._running:
            server.force_exit = True
            for connection in list(server.server_state.connections):
                connection.transport.abort()
        await asyncio.gather(*self._running.values())
