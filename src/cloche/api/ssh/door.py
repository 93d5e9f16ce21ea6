"""SSH connections, whether they come through the API or to the SSH port."""

from __future__ import annotations

import asyncio
import ipaddress
import socket

import asyncssh
from asyncssh.kex import get_kex_algs

from cloche.api.doorways import Doorway
from cloche.api.ssh.channels import WINDOW
from cloche.api.ssh.identity import Identity, public_line
from cloche.api.ssh.server import MAX_SESSIONS, Server
from cloche.api.ssh.sessions import VARIABLES
from cloche.api.ssh.transport import PipeTransport
from cloche.control.access import Caller
from cloche.control.plane import ControlPlane
from cloche.network.doors import Door, Lobby
from cloche.network.pipes import Pipe
from cloche.system.tasks import Tasks

MAX_WAITING, LOGIN_DEADLINE = 256, 60
# Nothing here lets a stranger make the server work for long, as large Diffie-Hellman groups do.
_KEY_EXCHANGES = ["mlkem768x25519-sha256", "curve25519-sha256", "curve25519-sha256@libssh.org"]
_KEY_EXCHANGES += ["ecdh-sha2-nistp256"]
# asyncssh takes half as long over these as over ChaCha20, which OpenSSH would choose.
_CIPHERS = ("aes128-gcm@openssh.com", "aes256-gcm@openssh.com", "aes256-ctr")
_MACS = ("hmac-sha2-256-etm@openssh.com", "hmac-sha2-256")


class SshDoor:
    def __init__(self, plane: ControlPlane, doorway: Doorway) -> None:
        self._plane, self._doorway = plane, doorway
        self.identity = Identity(plane.host.home.entrances / "ssh.json")
        self._lobby, self._tasks = Lobby(MAX_WAITING, LOGIN_DEADLINE), Tasks()
        self._door: Door | None = None
        self._servers: dict[Server, asyncio.Task[object]] = {}
        plane.ssh_keys.on_removed = self._cut_logins_of

    def open(self) -> None:
        if self._plane.host.config.has_doors:
            self._door = self._door or Door(self._doorway.bind(), self._serve)

    async def close(self) -> None:
        if self._door:
            await self._door.close()
        await self._tasks.drain(0)

    def whereabouts(self) -> dict[str, object]:
        settings = self._plane.host.config.ssh
        address = settings.address[0] if settings.address else ipaddress.ip_address("127.0.0.1")
        host = settings.host or (socket.gethostname() if address.is_unspecified else str(address))
        port = self._door.port if self._door else settings.port
        return {"host_key": public_line(self.identity.host_key), "host": host, "port": port}

    def _cut_logins_of(self, key_id: str) -> None:
        for server, task in self._servers.items():
            if server.login and server.login.key_id == key_id:
                task.cancel()

    async def serve_known(self, pipe: Pipe, caller: Caller, sandbox_id: str) -> None:
        """The pipe is from one who may use that sandbox."""
        task = self._tasks.spawn(self._serve(pipe, "127.0.0.1", (caller, sandbox_id)))
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()

    async def _serve(self, pipe: Pipe, peer: str, known: tuple[Caller, str] | None = None) -> None:
        task, transport = asyncio.current_task(), PipeTransport(pipe, peer)
        assert task
        server = Server(
            self._plane,
            self.identity,
            transport,
            known,
            self._servers,
            lambda: self._lobby.leave(task),
        )
        self._servers[server] = task
        if not known:
            self._lobby.enter(task)
        try:
            options = self._options(server)
            await transport.run(asyncssh.SSHServerConnection(asyncio.get_running_loop(), options))
        finally:
            self._lobby.leave(task)
            del self._servers[server]
            server.note_a_refusal()
            await server.tasks.drain(0)

    def _options(self, server: Server) -> asyncssh.SSHServerConnectionOptions:
        return asyncssh.SSHServerConnectionOptions(
            server_factory=lambda: server,
            server_host_keys=[self.identity.host_key],
            server_version="Cloche",
            config=None,
            kex_algs=[each for each in _KEY_EXCHANGES if each.encode() in get_kex_algs()],
            encryption_algs=_CIPHERS,
            mac_algs=_MACS,
            compression_algs=["none"],
            encoding=None,
            line_editor=False,
            gss_host=None,
            x509_trusted_certs=None,
            agent_forwarding=False,
            x11_forwarding=False,
            login_timeout=LOGIN_DEADLINE,
            max_sessions=MAX_SESSIONS,
            accept_env=VARIABLES,
            window=WINDOW,
        )
