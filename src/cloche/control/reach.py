"""Connections and keystrokes from outside. Each wakes its sandbox, and silence lets that sleep."""

from __future__ import annotations

import asyncio
import contextlib
import secrets
import signal
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

from cloche.control.access import Caller
from cloche.control.cookie_guard import CookieGuard
from cloche.control.store import Row
from cloche.errors import ClocheError, LimitError, WrongStateError
from cloche.host import inbound
from cloche.host.activity import AWAITING, BRIEF
from cloche.host.commands import Interrupted
from cloche.host.process import Chunk, Cut, Process
from cloche.host.sandbox import Sandbox
from cloche.network.meter import Metered
from cloche.network.pipes import Pipe
from cloche.system.tasks import Tasks

T = TypeVar("T")
Use = Callable[[Caller, str, float], AbstractAsyncContextManager[tuple[Row, Sandbox]]]
MAX_VIEWERS = 64
_FIRST_POLL, _LONGEST_POLL = 0.01, 0.1
_HANG_UPS, _BETWEEN_HANG_UPS = 3, 1


async def dial(sandbox: Sandbox, place: inbound.Place) -> Pipe:
    return shared_fairly(sandbox, await inbound.dial(sandbox, place))


def shared_fairly(sandbox: Sandbox, pipe: Pipe) -> Pipe:
    return Metered(pipe, sandbox.gateway.scope.meter, is_stream=True)


class Reach:
    def __init__(self, use: Use, is_a_preview: Callable[[str, int], object]) -> None:
        self._use, self._is_a_preview, self.tasks = use, is_a_preview, Tasks()
        self._viewers: list[Process] = []

    async def awake(
        self,
        caller: Caller,
        reference: str,
        work: Callable[[Sandbox], Awaitable[T]],
        patience: float = BRIEF,
    ) -> T:
        """Work that a pause cuts short is done again."""
        while True:
            with contextlib.suppress(Interrupted):
                async with self._use(caller, reference, patience) as (_, sandbox):
                    return await work(sandbox)
            await asyncio.sleep(_FIRST_POLL)

    async def connect(self, caller: Caller, reference: str, place: inbound.Place) -> Pipe:
        pipe = await self.awake(caller, reference, lambda sandbox: dial(sandbox, place))
        return CookieGuard(pipe, self._is_a_preview)

    async def wait_for_port(self, caller: Caller, reference: str, port: int, wait: float) -> bool:
        """The time counts from when the sandbox is awake."""

        async def poll(sandbox: Sandbox) -> bool:
            give_up, pause = time.monotonic() + wait, _FIRST_POLL
            while not await inbound.listens(sandbox, port):
                if (left := give_up - time.monotonic()) <= 0:
                    return False
                await asyncio.sleep(min(left, pause := min(pause * 1.3, _LONGEST_POLL)))
            return True

        return await self.awake(caller, reference, poll, AWAITING)

    def terminal(self, caller: Caller, sandbox: Sandbox, process: Process) -> Terminal:
        """The caller closes it."""
        if not process.info().pty:
            raise WrongStateError("the command has no terminal", "Start it with pty=True.")
        if self._viewers.count(process) >= MAX_VIEWERS:
            raise LimitError(f"the terminal has {MAX_VIEWERS} viewers")
        self._viewers.append(process)
        return Terminal(self, caller, sandbox, process, lambda: self._viewers.remove(process))

    def hang_up(self, sandbox: Sandbox, process_id: str) -> None:
        """Sends SIGHUP to a command that still runs. One that sleeps gets it when it wakes."""
        process = sandbox.journal.processes.get(process_id)
        if process and not process.finished.is_set():
            self.tasks.spawn(_hang_up(sandbox, process))


async def _hang_up(sandbox: Sandbox, process: Process) -> None:
    with contextlib.suppress(ClocheError):
        guest = None
        while guest := await sandbox.next_guest(guest):
            with contextlib.suppress(Interrupted):
                # Bash overlooks one that comes just before it reads a line.
                for _ in range(_HANG_UPS):
                    if not process.finished.is_set():
                        await sandbox.commands.signal(process.id, signal.SIGHUP)
                        with contextlib.suppress(asyncio.TimeoutError):
                            await asyncio.wait_for(process.finished.wait(), _BETWEEN_HANG_UPS)
                return


class Terminal:
    """One viewer's hold on a command's terminal. It lasts through a pause."""

    def __init__(
        self,
        reach: Reach,
        caller: Caller,
        sandbox: Sandbox,
        process: Process,
        close: Callable[[], None],
    ) -> None:
        self._reach, self._caller, self._sandbox = reach, caller, sandbox
        self.process, self.close = process, close

    async def _tell(self, work: Callable[[Sandbox], Awaitable[None]]) -> None:
        # It may end at any time, and its output says so.
        with contextlib.suppress(WrongStateError):
            if not self.process.finished.is_set():
                await self._reach.awake(self._caller, self._sandbox.id, work)

    async def type(self, data: bytes) -> None:
        key = secrets.token_hex(8)
        await self._tell(lambda box: box.commands.write(self.process.id, data, key, False))

    async def signal(self, number: int) -> None:
        await self._tell(lambda box: box.commands.signal(self.process.id, number))

    async def resize(self, rows: int, cols: int) -> None:
        await self._tell(lambda box: box.commands.resize(self.process.id, rows, cols))

    async def output(self, offset: int, *, is_waited_for: bool) -> AsyncGenerator[Chunk | Cut]:
        batches = self.process.read(offset, True, is_waited_for=is_waited_for)
        async with contextlib.aclosing(batches):
            async for batch in batches:
                self._sandbox.activity.touch()
                for each in batch:
                    yield each
