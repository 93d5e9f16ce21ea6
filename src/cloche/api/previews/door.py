"""The port that previews are served on."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cloche.api.doorways import Doorway
from cloche.api.e2b.hosts import may_be_named
from cloche.api.previews.certificates import LocalCertificates, OperatorsCertificate
from cloche.api.previews.proxy import Proxy
from cloche.api.previews.site import Site
from cloche.api.previews.visitor import Connection, Visitor
from cloche.control.plane import ControlPlane
from cloche.control.previews import Place
from cloche.control.store import Row
from cloche.control.tokens import Token
from cloche.errors import UnsupportedError
from cloche.network.doors import Door, Lobby
from cloche.network.http.http1_server import serve_http1
from cloche.network.pipes import Pipe, Prefixed
from cloche.network.socket_pipe import SocketPipe
from cloche.network.tls import TlsPipe

if TYPE_CHECKING:
    from cloche.api.fleet.visitors import Onward

MAX_WAITING = 2048
# The start of a TLS record with a ClientHello, or as much of that as has come.
_HELLO = re.compile(rb"\x16(\x03...\x01|.{0,4}\Z)", re.DOTALL)


class PreviewDoor:
    def __init__(self, plane: ControlPlane, folder: Path) -> None:
        self._plane, self._settings = plane, (settings := plane.host.config.previews)
        self.doorway = Doorway("previews", settings, folder)
        self._lobby = Lobby(MAX_WAITING, settings.head_timeout)
        self._door: Door | None = None
        self._tls: OperatorsCertificate | LocalCertificates | None = None
        if settings.certificate and settings.key:
            self._tls = OperatorsCertificate(settings.certificate, settings.key)
        elif settings.local_ca:
            self._tls = LocalCertificates(folder, settings.domain, self._is_a_preview)
        self._folder = folder
        self.onward: Callable[[Site, str], Onward] | None = None
        """In a fleet."""
        self._site: Site | None = None
        self._unasked: LocalCertificates | None = None

    def open(self) -> Site:
        if not self._site:
            settings = self._settings
            if self._plane.host.config.has_doors:
                self._door = Door(self.doorway.bind(), self._serve)
            scheme = "https" if self._tls or settings.behind_proxy else "http"
            port = self._door.port if self._door else settings.port or 0
            self._site = Site(scheme, settings.domain, 443 if settings.behind_proxy else port)
        return self._site

    async def close(self) -> None:
        if self._door:
            await self._door.close()

    def authority(self) -> str:
        if not isinstance(self._tls, LocalCertificates):
            hint = "Set previews.local_ca = true in config.toml, and restart the server."
            raise UnsupportedError("this server's previews have no local authority", hint)
        return self._tls.authority.certificate

    def _local(self) -> LocalCertificates | None:
        """A plain port takes TLS too, since other vendors' users write https:// before a host."""
        if self._tls or self._settings.behind_proxy:
            return self._tls if isinstance(self._tls, LocalCertificates) else None
        self._unasked = self._unasked or LocalCertificates(
            self._folder, self._settings.domain, self._is_a_preview
        )
        return self._unasked

    def own_authority(self) -> str | None:
        """What a client must trust, unless the operator has a certificate."""
        return local.authority.certificate if (local := self._local()) else None

    def _is_a_preview(self, name: str) -> bool:
        """A replica can't tell without the store."""
        named = (site := self.open()).named_by(name)
        has_a_row = named and (self.onward or self._plane.previews.find(*named))
        return bool(has_a_row) or may_be_named(self._plane, site, name)

    async def _serve(self, connection: SocketPipe, peer: str) -> None:
        await self.serve(connection, peer, None)

    async def serve(self, connection: Connection, peer: str, seen_as: Site | None) -> None:
        """With `seen_as`, another server has had the visitor's own connection."""
        task = asyncio.current_task()
        assert task
        visitor = Visitor(connection, self._settings.stall_timeout, task.cancel)

        @contextlib.contextmanager
        def admitted(row: Row | Place | None, token: Token | None) -> Iterator[None]:
            visit = self._plane.previews.visit
            with (
                visit(row, token, task.cancel) if row else contextlib.nullcontext(),
                visitor.watched(),
            ):
                self._lobby.leave(task)
                try:
                    yield
                finally:
                    self._lobby.enter(task)

        self._lobby.enter(task)
        try:
            pipe, site = (visitor, seen_as) if seen_as else await self._secured(visitor)
            onward = self.onward(site, peer) if self.onward else None
            with contextlib.closing(Proxy(self._plane, site, peer, admitted, onward)) as proxy:
                await serve_http1(pipe, proxy.answer)
        finally:
            self._lobby.leave(task)

    async def _secured(self, pipe: Pipe) -> tuple[Pipe, Site]:
        site = self.open()
        if self._tls:
            return await TlsPipe.start(pipe, self._tls.context()), site
        await (ahead := Prefixed(pipe)).read_ahead()
        if _HELLO.match(ahead.ahead) and (local := self._local()):
            return await TlsPipe.start(ahead, local.context()), replace(site, scheme="https")
        return ahead, site
