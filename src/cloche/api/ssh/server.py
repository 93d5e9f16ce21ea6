"""One SSH connection: who it is from, and what it asks for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import asyncssh

from cloche.api.ssh.forwards import ForwardOut, forward_in, is_the_sandbox
from cloche.api.ssh.identity import Identity
from cloche.api.ssh.login import DEFAULT_USER, Login
from cloche.api.ssh.sessions import Session
from cloche.api.ssh.transport import PipeTransport
from cloche.control import ids
from cloche.control.access import Caller
from cloche.control.plane import ControlPlane
from cloche.host.inbound import Place
from cloche.system.tasks import Tasks

MAX_LISTENERS, _MAX_PATH = 64, 107


class Server(asyncssh.SSHServer):
    """With `known`, the API has checked the caller, and the SSH user is the guest's user.

    Without, it is BOX or USER+BOX. Every name is asked for a key alike, and refused alike.
    """

    def __init__(
        self,
        plane: ControlPlane,
        identity: Identity,
        transport: PipeTransport,
        known: tuple[Caller, str] | None,
        on_login: Callable[[], None],
    ) -> None:
        self._plane, self._identity, self._transport = plane, identity, transport
        self._known, self._on_login = known, on_login
        self.tasks, self._listeners = Tasks(), 0
        self.login: Login | None = None
        self._begun_as: str | None = None
        self._by_key: dict[str, tuple[Caller, str, str]] = {}

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn

    def begin_auth(self, username: str) -> bool:
        self._begun_as = username
        if not self._known and ids.is_id(box := username.rpartition("+")[2]):
            self._connection.set_authorized_keys(self._identity.certificates_for(box))
        return not self._known

    def public_key_auth_supported(self) -> bool:
        return True

    async def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        """Also called for a key that is only offered. The last call is for the one that signed."""
        box = username.rpartition("+")[2]
        if found := await self._plane.ssh_keys.opened_by(key.get_fingerprint(), box):
            self._by_key = {username: (Caller(found[0].team_id), found[1].id, found[0].id)}
        return bool(found)

    async def auth_completed(self) -> None:
        user, key_id = self._connection.get_extra_info("username"), None
        if user != self._begun_as:
            # The certificates that were trusted are those for the other name.
            self._connection.abort()
            return
        if self._known:
            caller, sandbox_id = self._known
        elif user in self._by_key:
            (caller, sandbox_id, key_id), user = self._by_key[user], user.rpartition("+")[0]
        else:
            user, _, box = user.rpartition("+")
            if not (row := await self._plane.ssh_keys.certified(box)):
                self._connection.disconnect(asyncssh.DISC_BY_APPLICATION, "the sandbox is gone")
                return
            caller, sandbox_id = Caller(row.team_id), row.id
        shared = (self._plane, self._transport, self.tasks)
        guests_user = None if user in ("", DEFAULT_USER) else user
        self.login = Login(*shared, caller, sandbox_id, guests_user, key_id)
        self._on_login()

    def session_requested(self) -> Any:
        return self.login and Session(self.login)

    def connection_requested(
        self, dest_host: str, dest_port: int, orig_host: str, orig_port: int
    ) -> Any:
        if self.login and not is_the_sandbox(dest_host, self.login.sandbox_id):
            why = "only the sandbox's own ports can be forwarded to: use localhost"
            raise asyncssh.ChannelOpenError(asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED, why)
        return self._forward_in(dest_port)

    def unix_connection_requested(self, dest_path: str) -> Any:
        return self._forward_in(dest_path)

    def _forward_in(self, place: Place) -> Any:
        if not (self.login and place and _is_possible(place)):
            return False
        return self.tasks.own(forward_in(self.login, place))

    async def server_requested(self, listen_host: str, listen_port: int) -> Any:
        """On the sandbox's loopback, whatever address is asked for."""
        return await self._forward_out(listen_host, listen_port)

    async def unix_server_requested(self, listen_path: str) -> Any:
        return await self._forward_out("", listen_path)

    async def _forward_out(self, host: str, place: Place) -> ForwardOut | bool:
        if not (self.login and _is_possible(place)) or self._listeners >= MAX_LISTENERS:
            return False
        self._listeners += 1
        forward = ForwardOut(self.login, self._connection, host, place)
        return await self.tasks.own(forward.start(self._on_listener_gone)) and forward

    def _on_listener_gone(self) -> None:
        self._listeners -= 1


def _is_possible(place: Place) -> bool:
    if isinstance(place, int):
        return place <= 65535
    return 0 < len(place.encode(errors="replace")) <= _MAX_PATH and "\0" not in place
