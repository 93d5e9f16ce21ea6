"""One SSH connection: who it is from, and what it asks for."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import asyncssh

from cloche.api.ssh.forwards import ForwardOut, forward_in, is_the_sandbox
from cloche.api.ssh.identity import Identity
from cloche.api.ssh.login import DEFAULT_USER, Login
from cloche.api.ssh.onward import Onward
from cloche.api.ssh.sessions import Session
from cloche.api.ssh.transport import PipeTransport
from cloche.control import ids
from cloche.control.access import Caller
from cloche.control.books.audit import NO_TEAM, Outcome
from cloche.control.plane import ControlPlane
from cloche.control.store import Row
from cloche.errors import ClocheError
from cloche.host.inbound import Place
from cloche.system.tasks import Tasks

MAX_LOGINS, MAX_SESSIONS, MAX_LISTENERS = 128, 128, 64
_MAX_PATH, _SESSION_WINDOW = 107, 1 << 20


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
        everyone: Iterable[Server],
        on_login: Callable[[], None],
    ) -> None:
        self._plane, self._identity, self._transport = plane, identity, transport
        self._known, self._everyone, self._on_login = known, everyone, on_login
        self._sessions: list[Session] = []
        self.tasks, self._listeners = Tasks(), 0
        self.login: Login | None = None
        self._onward: Onward | None = None
        self._key: Row | None = None
        self._asked_as: str | None = None

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn

    def begin_auth(self, username: str) -> bool:
        self._asked_as = username
        if not self._known and ids.is_id(box := username.rpartition("+")[2]):
            self._connection.set_authorized_keys(self._identity.certificates_for(box))
        return not self._known

    def public_key_auth_supported(self) -> bool:
        return True

    async def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        """Also called for a key that is only offered, so the answer says nothing of the name."""
        self._key = await self._plane.ssh_keys.with_fingerprint(key.get_fingerprint())
        return bool(self._key)

    async def auth_completed(self) -> None:
        user = self._connection.get_extra_info("username")
        user, _, box = (user, "", "") if self._known else user.rpartition("+")
        # Both this and `_key` are of the last that was tried, which is the one that signed.
        principals: Any = self._connection.get_key_option("principals", [])
        found, key = self._known, None if principals else self._key
        if key:
            found = await self._plane.ssh_keys.opened_by(key, box)
        elif any(each.matches(box) for each in principals):
            found = await self._plane.ssh_keys.certified(box)
        if not found:
            self._turn_away("there is no such sandbox")
        elif len(self._others(found[1])) >= MAX_LOGINS:
            self._turn_away(f"the sandbox has its limit of {MAX_LOGINS} SSH connections")
        else:
            shared = (self._plane, self._transport, self.tasks)
            guests_user = None if user in ("", DEFAULT_USER) else user
            self.login = Login(*shared, *found, guests_user, key.id if key else None)
            self._on_login()
            if not self._known:
                who = {"actor_id": key.id, "actor": key.name} if key else {"actor": "certificate"}
                self._note(found[0].team_id, "ok", target=found[1], **who)
                await self._follow_to_its_host(self.login)

    async def _follow_to_its_host(self, login: Login) -> None:
        try:
            if line := await self._plane.fleet.open_door("ssh", login.caller, login.sandbox_id):
                self._onward = Onward(login, self._connection)
                await self._onward.connect(line)
        except (ClocheError, asyncssh.Error, OSError) as error:
            self.login = None
            self._turn_away(f"the sandbox's host can't be reached: {error}")

    def note_a_refusal(self) -> None:
        """For when the connection has ended."""
        if self._asked_as is not None and not (self.login or self._known):
            self._note(NO_TEAM, "refused", target=self._asked_as[:200], flood_of=self._peer())

    def _peer(self) -> str:
        return str(self._transport.get_extra_info("peername")[0])

    def _note(self, team_id: str, outcome: Outcome, **more: str) -> None:
        self._plane.oversight.audit.record(
            team_id, "ssh_login", outcome, None, address=self._peer(), **more
        )

    def _turn_away(self, why: str) -> None:
        self._connection.disconnect(asyncssh.DISC_BY_APPLICATION, why)

    def _others(self, sandbox_id: str) -> list[Server]:
        return [it for it in self._everyone if it.login and it.login.sandbox_id == sandbox_id]

    def session_requested(self) -> Any:
        if not self.login:
            return False
        if self._onward:
            return self._onward.session()
        self._sessions = [each for each in self._sessions if not each.is_lost]
        servers = self._others(self.login.sandbox_id)
        if sum(not each.is_lost for it in servers for each in it._sessions) >= MAX_SESSIONS:
            why = f"the sandbox has its limit of {MAX_SESSIONS} SSH sessions"
            raise asyncssh.ChannelOpenError(asyncssh.OPEN_RESOURCE_SHORTAGE, why)
        self._sessions.append(session := Session(self.login))
        return self._connection.create_server_channel(None, window=_SESSION_WINDOW), session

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
        if self._onward:
            return self._onward.host
        return self.tasks.own(forward_in(self.login, place))

    async def server_requested(self, listen_host: str, listen_port: int) -> Any:
        """On the sandbox's loopback, whatever address is asked for."""
        return await self._forward_out(listen_host, listen_port)

    async def unix_server_requested(self, listen_path: str) -> Any:
        return await self._forward_out("", listen_path)

    async def _forward_out(self, host: str, place: Place) -> asyncssh.SSHListener | bool:
        if not (self.login and _is_possible(place)) or self._listeners >= MAX_LISTENERS:
            return False
        if self._onward:
            return await self._onward.listen(host, place)
        self._listeners += 1
        forward = ForwardOut(self.login, self._connection, host, place)
        return await self.tasks.own(forward.start(self._on_listener_gone)) and forward

    def _on_listener_gone(self) -> None:
        self._listeners -= 1


def _is_possible(place: Place) -> bool:
    if isinstance(place, int):
        return place <= 65535
    return 0 < len(place.encode(errors="replace")) <= _MAX_PATH and "\0" not in place
