"""Shells, commands and SFTP."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from signal import Signals

import asyncssh

from cloche.api.ssh.channels import ChannelPipe
from cloche.api.ssh.login import Login
from cloche.control import ids
from cloche.control.reach import Terminal
from cloche.errors import ClocheError, SandboxEndedError
from cloche.host.activity import AWAITING
from cloche.host.commands import CommandSpec
from cloche.host.conversation import STDERR, Conversation
from cloche.host.process import Chunk
from cloche.host.sandbox import Sandbox
from cloche.network.pipes import beside

_SHELL = 'exec "$SHELL" -l'
_OWN_FAILURE, _MAX_SIDE, _MAX_SIGNALS = 255, 10_000, 16
# Not the client's locale: few images have it, and programs would complain.
VARIABLES = ["COLORTERM", "GIT_PROTOCOL", "NO_COLOR", "TERM_PROGRAM", "TZ"]


class Session(ChannelPipe):
    """One with a terminal is a command like any other, and so lasts through a pause."""

    def __init__(self, login: Login) -> None:
        super().__init__(login.transport)
        self._login = login
        self._size: tuple[int, int] | None = None
        self._resized = asyncio.Event()
        self._signals: asyncio.Queue[int] = asyncio.Queue(_MAX_SIGNALS)

    def pty_requested(
        self, term_type: str, term_size: tuple[int, ...], term_modes: Mapping[int, int]
    ) -> bool:
        self.terminal_size_changed(*term_size)
        return True

    def terminal_size_changed(self, width: int, height: int, *pixels: int) -> None:
        self._size = min(height or 24, _MAX_SIDE), min(width or 80, _MAX_SIDE)
        self._resized.set()

    def signal_received(self, signal: str) -> None:
        with contextlib.suppress(KeyError, asyncio.QueueFull):
            self._signals.put_nowait(Signals[f"SIG{signal}"])

    def shell_requested(self) -> bool:
        return True

    def exec_requested(self, command: str) -> bool:
        return "\0" not in command

    def subsystem_requested(self, subsystem: str) -> bool:
        return subsystem == "sftp"

    def session_started(self) -> None:
        self.on_lost = self._login.spawn(self._serve()).cancel

    def _environment(self) -> dict[str, str]:
        given = list(self.channel.get_environment().items())
        given += [("TERM", kind)] if (kind := self.channel.get_terminal_type()) else []
        peer = self.channel.get_extra_info("peername")[0]
        usable = {name: value for name, value in given if "\0" not in value}
        return {"SSH_CONNECTION": f"{peer} 0 127.0.0.1 22"} | usable

    async def _serve(self) -> None:
        login, cmd, code = self._login, self.channel.get_command() or _SHELL, _OWN_FAILURE
        try:
            if self.channel.get_subsystem():
                code = await self._converse(module="sftp.program")
            elif self.channel.get_terminal_type() is None:
                code = await self._converse(cmd=cmd)
            else:
                async with login.plane.look(login.caller, login.sandbox_id) as (_, sandbox):
                    code = await self._in_a_terminal(sandbox, cmd)
        except ClocheError as error:
            words = f"cloche: {error.message}\r\n  hint: {error.hint}\r\n"
            await self.write(words.encode(errors="replace"), asyncssh.EXTENDED_DATA_STDERR)
        finally:
            self.on_lost = lambda: None
            self.channel.write_eof()
            self.channel.exit(code)

    async def _pass_input(self, deliver: Callable[[bytes], Awaitable[None]]) -> None:
        while data := await self.read():
            await deliver(data)

    async def _pass_signals(self, deliver: Callable[[int], Awaitable[None]]) -> None:
        while True:
            await deliver(await self._signals.get())

    async def _converse(self, **program: str) -> int:
        login = self._login
        async with login.plane.use(login.caller, login.sandbox_id, AWAITING) as (_, sandbox):
            command = Conversation(sandbox, login.user, self._environment(), **program)

            async def feed() -> None:
                await self._pass_input(command.write)
                command.end_input()

            with contextlib.closing(command):
                async with beside(feed()), beside(self._pass_signals(command.signal)):
                    while output := await command.read():
                        kind = asyncssh.EXTENDED_DATA_STDERR if output[0] == STDERR else None
                        await self.write(output[1], kind)
                return command.exit_code()

    async def _in_a_terminal(self, sandbox: Sandbox, cmd: str) -> int:
        login, reach, process_id = self._login, self._login.plane.reach, ids.process_id(None)
        spec = CommandSpec(cmd, None, self._environment(), login.user, True, None, self._size)
        self._resized.clear()
        try:
            process = await reach.awake(
                login.caller, sandbox.id, lambda box: box.commands.start(process_id, spec)
            )
            with contextlib.closing(reach.terminal(login.caller, sandbox, process)) as terminal:
                await self._show(terminal)
        finally:
            reach.hang_up(sandbox, process_id)
        if (code := process.info().exit_code) is None:
            raise SandboxEndedError("the sandbox was stopped, rewound or deleted", "Log in again.")
        return code

    async def _show(self, terminal: Terminal) -> None:
        async def follow_size() -> None:
            while await self._resized.wait() and self._size:
                self._resized.clear()
                await terminal.resize(*self._size)

        async with (
            beside(self._pass_input(terminal.type)),
            beside(self._pass_signals(terminal.signal)),
            beside(follow_size()),
            contextlib.aclosing(terminal.output(0, is_waited_for=True)) as output,
        ):
            async for each in output:
                if isinstance(each, Chunk):
                    await self.write(each.data)
