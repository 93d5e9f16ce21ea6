"""An SSH connection whose sandbox is on another host. Each channel gets its like on a second one.

Which sandbox is meant is known only once the first is secured, so that can't be passed on whole.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any, cast

import asyncssh
from asyncssh.forward import SSHForwarder

from cloche.api.ssh.channels import WINDOW, ChannelPipe
from cloche.api.ssh.login import DEFAULT_USER, Login
from cloche.api.ssh.transport import PipeTransport
from cloche.network.pipes import Pipe


class _Far(asyncssh.SSHClientSession[bytes]):
    """A session on the host. Its output goes to the user's, which can hold it back."""

    channel: Any = None

    def __init__(self, near: Any) -> None:
        self._near, self.has_room = near, asyncio.Event()
        self.has_room.set()

    def connection_made(self, chan: Any) -> None:
        self.channel = chan

    def data_received(self, data: bytes, datatype: int | None) -> None:
        with contextlib.suppress(OSError):
            self._near.write(data, datatype)

    def eof_received(self) -> bool:
        with contextlib.suppress(OSError):
            self._near.write_eof()
        return True

    def pause_writing(self) -> None:
        self.has_room.clear()

    def resume_writing(self) -> None:
        self.has_room.set()

    def connection_lost(self, exc: Exception | None) -> None:
        with contextlib.suppress(OSError):
            if signal := self.channel.get_exit_signal():
                self._near.exit_with_signal(*signal)
            elif (status := self.channel.get_exit_status()) is not None:
                self._near.exit(status)
        self._near.close()


class _Near(ChannelPipe):
    """The user's session."""

    _far: _Far | None = None

    def __init__(self, login: Login, host: asyncssh.SSHClientConnection) -> None:
        super().__init__(login.transport)
        self._login, self._host = login, host

    def pty_requested(
        self, term_type: str, term_size: tuple[int, ...], term_modes: Mapping[int, int]
    ) -> bool:
        return True

    def shell_requested(self) -> bool:
        return True

    def exec_requested(self, command: str) -> bool:
        return True

    def subsystem_requested(self, subsystem: str) -> bool:
        return subsystem == "sftp"

    def session_started(self) -> None:
        self.on_lost = self._login.spawn(self._carry()).cancel

    def _tell(self, name: str, *values: object) -> None:
        with contextlib.suppress(OSError):
            if self._far and self._far.channel:
                getattr(self._far.channel, name)(*values)

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        self._tell("change_terminal_size", width, height, pixwidth, pixheight)

    def signal_received(self, signal: str) -> None:
        self._tell("send_signal", signal)

    def pause_writing(self) -> None:
        self._tell("pause_reading")

    def resume_writing(self) -> None:
        self._tell("resume_reading")

    async def _carry(self) -> None:
        own, far = self.channel, _Far(self.channel)
        terminal = {"term_size": own.get_terminal_size(), "term_modes": own.get_terminal_modes()}
        try:
            self._far = far
            await self._host.create_session(
                lambda: far,
                own.get_command(),
                subsystem=own.get_subsystem(),
                env=own.get_environment_bytes(),
                request_pty=own.get_terminal_type() is not None,
                term_type=own.get_terminal_type(),
                encoding=None,
                window=WINDOW,
                **terminal,
            )
            with contextlib.suppress(OSError):
                while data := await self.read():
                    far.channel.write(data)
                    await far.has_room.wait()
                far.channel.write_eof()
            await far.channel.wait_closed()
        except asyncssh.Error:
            own.close()
        finally:
            self._tell("close")


class Onward:
    def __init__(self, login: Login, user: asyncssh.SSHServerConnection) -> None:
        self._login, self._user = login, user

    async def connect(self, line: Pipe) -> None:
        """The line is secured, and the host has been told whose login it is."""
        logged_in = asyncio.get_running_loop().create_future()
        transport = PipeTransport(line, "127.0.0.1")
        options = asyncssh.SSHClientConnectionOptions(
            username=self._login.user or DEFAULT_USER,
            known_hosts=None,
            config=None,
            client_keys=None,
            agent_path=None,
            gss_host=None,
            x509_trusted_certs=None,
            encryption_algs=["aes128-gcm@openssh.com"],
            compression_algs=["none"],
        )
        options.waiter = logged_in
        self.host = asyncssh.SSHClientConnection(asyncio.get_running_loop(), options, wait="auth")

        async def run() -> None:
            try:
                await transport.run(self.host)
            finally:
                line.close(in_order=True)
                self._user.close()

        self._login.spawn(run())
        await logged_in

    def session(self) -> tuple[Any, _Near]:
        return self._user.create_server_channel(None, window=WINDOW), _Near(self._login, self.host)

    async def listen(self, host: str, place: int | str) -> asyncssh.SSHListener | bool:
        """The sandbox's listener, whose connections go to the user."""
        port = place

        def accept(*_: object) -> Any:
            return self._to_the_user(host, port)

        with contextlib.suppress(asyncssh.Error):
            if isinstance(place, str):
                return await self.host.create_unix_server(accept, place)
            port = (listener := await self.host.create_server(accept, host, place)).get_port()
            return listener
        return False

    async def _to_the_user(self, host: str, place: int | str) -> SSHForwarder:
        forwarder: Any = SSHForwarder
        near: object
        if isinstance(place, str):
            _, near = await self._user.create_unix_connection(forwarder, place, window=WINDOW)
        else:
            _, near = await self._user.create_connection(
                forwarder, host, place, "127.0.0.1", window=WINDOW
            )
        return SSHForwarder(cast(SSHForwarder, near))
