"""Port forwarding: to the sandbox's own ports (-L and -D), and from them to the client (-R)."""

from __future__ import annotations

import contextlib
import ipaddress
from collections.abc import Callable

import asyncssh

from cloche.api.ssh.channels import WINDOW, ChannelPipe
from cloche.api.ssh.login import Login
from cloche.control.reach import shared_fairly
from cloche.errors import ClocheError
from cloche.host.commands import Interrupted
from cloche.host.guest import Guest
from cloche.host.inbound import Listener, Place
from cloche.host.sandbox import Sandbox
from cloche.network.pipes import Pipe, join_and_close


def is_the_sandbox(host: str, sandbox_id: str) -> bool:
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host.lower() in ("localhost", sandbox_id) or host.lower().endswith(".localhost")


class _Carried(ChannelPipe):
    """Joined to the guest's end once the channel is open."""

    def __init__(self, login: Login, guest: Pipe) -> None:
        super().__init__(login.transport)
        self._guest = guest
        self._task = login.spawn(self._carry())
        self._task.add_done_callback(lambda _: self._finish())

    async def _carry(self) -> None:
        await self._writable.wait()
        await join_and_close(self, self._guest)

    def connection_lost(self, exc: Exception | None) -> None:
        """What the client sent before it closed in good order is still delivered."""
        # asyncssh drops the news of an end that still waits behind data when the close comes.
        self._has_ended |= not (exc or self._transport.is_closing())
        super().connection_lost(exc)
        if not self._has_ended:
            self._task.cancel()

    def abandon(self) -> None:
        self._task.cancel()

    def _finish(self) -> None:
        self._guest.close(in_order=False)
        self.close(in_order=True)


async def forward_in(login: Login, place: Place) -> ChannelPipe:
    try:
        return _Carried(
            login, await login.plane.reach.connect(login.caller, login.sandbox_id, place)
        )
    except ClocheError as error:
        raise asyncssh.ChannelOpenError(asyncssh.OPEN_CONNECT_FAILED, error.message) from None


class ForwardOut(asyncssh.SSHListener):
    """It keeps no sandbox awake, and listens again when that wakes."""

    def __init__(
        self, login: Login, connection: asyncssh.SSHServerConnection, host: str, place: Place
    ) -> None:
        super().__init__()
        self._login, self._connection, self._host, self._place = login, connection, host, place

    async def start(self, on_end: Callable[[], None]) -> bool:
        login = self._login
        try:
            sandbox, listener = await login.plane.reach.awake(
                login.caller, login.sandbox_id, self._listen
            )
        except ClocheError:
            on_end()
            return False
        self._task = login.spawn(self._serve(sandbox, listener))
        self._task.add_done_callback(lambda _: listener.close())
        self._task.add_done_callback(lambda _: on_end())
        return True

    async def _listen(self, sandbox: Sandbox) -> tuple[Sandbox, Listener]:
        listener = Listener(sandbox, self._place, self._login.user)
        try:
            await listener.ready()
        except BaseException:
            listener.close()
            raise
        self._place = listener.place
        return sandbox, listener

    async def _serve(self, sandbox: Sandbox, listener: Listener) -> None:
        with contextlib.suppress(ClocheError):
            while True:
                with contextlib.closing(listener), contextlib.suppress(Interrupted):
                    while True:
                        await listener.wait()
                        if guest := await listener.accept():
                            carried = _Carried(self._login, shared_fairly(sandbox, guest))
                            self._login.spawn(self._open(carried))
                listener = await self._listen_again(sandbox, listener.guest)

    async def _listen_again(self, sandbox: Sandbox, left: Guest) -> Listener:
        while True:
            left = await sandbox.next_guest(left)
            with contextlib.suppress(Interrupted):
                return (await self._listen(sandbox))[1]

    async def _open(self, carried: _Carried) -> None:
        connection, place = self._connection, self._place
        try:
            if isinstance(place, str):
                await connection.create_unix_connection(lambda: carried, place, window=WINDOW)
            else:
                await connection.create_connection(
                    lambda: carried, self._host, place, "127.0.0.1", window=WINDOW
                )
        except (asyncssh.Error, OSError):
            carried.abandon()

    def get_port(self) -> int:
        return self._place if isinstance(self._place, int) else 0

    def close(self) -> None:
        self._task.cancel()
