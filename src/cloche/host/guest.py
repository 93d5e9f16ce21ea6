"""A machine together with the channel to its agent."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from cloche.engines.interface import Engine, Machine, MachineSpec
from cloche.errors import ClocheError, SandboxEndedError
from cloche.host import agent_code
from cloche.host.channel import ANSWER_DEADLINE, Channel, decoded
from cloche.host.replies import Exit, checked, printable
from cloche.wire import frames

log = logging.getLogger(__name__)

ENDINGS = {
    "deleted": "it was deleted",
    "out_of_memory": "it used more memory than its size allows",
    "process_limit": "it made more processes than its limit allows",
    "agent_exited": "its agent was killed, or its engine crashed",
    "engine_exited": "its QEMU was killed, crashed or could not go on",
    "kernel_panic": "its kernel panicked",
    "powered_off": "it powered off, or tried to reboot",
    "protocol_violation": "it sent garbage on its channel",
    "lost": "it ended while no server was running, perhaps at a reboot",
    "host_lost": "its host was lost",
}
_MAX_DETAIL = 4000
_CLOSE_ENOUGH, _CLOCK_TRIES = 0.05, 4
# systemctl fails, rather than waits, until systemd has opened its socket.
_AWAIT_INIT = "until [ -S /run/systemd/private ]; do sleep 0.05; done; "
_AWAIT_INIT += "systemctl is-system-running --wait"


def ended_error(reason: str, detail: str | None = None) -> SandboxEndedError:
    has_spoken = detail and reason != "host_lost"
    last_words = f". Its console ended with:\n{detail}\n" if has_spoken else ""
    message = f"the sandbox has ended: {ENDINGS.get(reason, reason)}{last_words}"
    return SandboxEndedError(message, "Create another sandbox." if reason == "deleted" else None)


class Guest:
    def __init__(self, machine: Machine, preamble: bytes = b"") -> None:
        self.machine = machine
        self.end_reason: str | None = None
        self.end_detail: str | None = None
        self._has_settled = self.is_a_sandboxs = False
        """What such a guest says is its team's, and stays out of the server's log."""
        self.on_end: Callable[[str], object] = lambda reason: None
        self.channel = Channel(machine.open_channel(), self._violated, machine.thaw)
        self.channel.greet(preamble)
        self._watcher = asyncio.create_task(self._watch())

    @classmethod
    async def boot(cls, engine: Engine, spec: MachineSpec) -> Guest:
        return await cls.connect(await engine.boot(spec), agent_code.preamble())

    @classmethod
    def adopt(cls, machine: Machine) -> Guest:
        return cls(machine, bytes(frames.PADDING_BYTES))

    @classmethod
    async def connect(cls, machine: Machine, preamble: bytes = b"") -> Guest:
        try:
            return cls(machine, preamble)
        except OSError:
            await machine.destroy()
            raise

    def settle(self, hostname: str, max_tasks: int, keep: Sequence[str] = ()) -> None:
        """Give a new machine its identity. `keep` names the commands that the host will follow.

        The answer is not awaited: the agent deals with this before any later request.
        """
        own = {"hostname": hostname, "seed": secrets.token_hex(32), "time": time.time()}
        own["again"], self._has_settled = self._has_settled, True
        self.channel.open("settle", max_tasks=max_tasks, keep=keep, **own)

    async def set_clock(self) -> None:
        """After the machine has stood still. The guest lags by no more than a request takes."""
        with contextlib.suppress(ClocheError):
            for _ in range(_CLOCK_TRIES if self.machine.has_own_clock else 0):
                await self.channel.call("clock", time=(asked := time.time()))
                if time.time() - asked < _CLOSE_ENOUGH:
                    break

    async def start_init(self, name: str, patience: float) -> bool:
        """Returns whether all its units came up in time. Precondition: no command runs."""
        await self.channel.call("start_init", name=name)
        return await self.run_quietly(["sh", "-c", _AWAIT_INIT], patience)

    async def run_quietly(self, argv: Sequence[str], timeout: float = 60) -> bool:
        """As root, for its effects alone. Returns whether it succeeded."""
        request = {"cmd": argv, "user": "root", "env": {}, "stdin": False, "timeout": timeout}
        name = f"own-{secrets.token_hex(4)}"
        with contextlib.closing(self.channel.open("spawn", id=name, **request)) as stream:

            async def to_its_end() -> None:
                while await stream.receive():
                    pass

            await self.channel.in_time(to_its_end(), timeout + ANSWER_DEADLINE)
        await self.channel.call("forget", id=name)
        return decoded(stream.closing or b"").get("exit_code") == 0

    async def run(
        self, argv: Sequence[str], on_output: Callable[[int, bytes], Awaitable[None]], **how: object
    ) -> Exit:
        """Its output is kept nowhere, and what it leaves running is killed."""
        name = f"own-{secrets.token_hex(4)}"
        opened = self.channel.open("spawn", id=name, cmd=argv, stdin=False, **how)
        try:
            with contextlib.closing(opened) as stream:
                while frame := await stream.receive():
                    if frame[0] == frames.DATA and frame[1]:
                        await on_output(frame[1][0], frame[1][1:])
                ending = checked(Exit, stream.outcome())
        except ClocheError:
            with contextlib.suppress(ClocheError):
                await self._do_away_with(name)
            raise
        await self._do_away_with(name)
        return ending

    async def _do_away_with(self, command: str) -> None:
        await self.channel.call("kill", id=command)
        await self.channel.call("forget", id=command)

    async def _watch(self) -> None:
        ending = await self.machine.ended()
        if not self.end_reason:
            said = "" if self.is_a_sandboxs else f": {ending.console!r}"
            log.warning("%s ended (%s)%s", self.machine.id, ending.reason, said)
            lines = ending.console[-_MAX_DETAIL:].split("\n")
            self.end_detail = "\n".join(map(printable, lines))[-_MAX_DETAIL:] or None
            self._end(ending.reason)

    def _violated(self, detail: str) -> None:
        log.warning("%s broke the protocol: %s", self.machine.id, detail)
        self._end("protocol_violation")

    def _end(self, reason: str) -> None:
        if not self.end_reason:
            self.end_reason = reason
            self.channel.close(ended_error(reason, self.end_detail))
            self.on_end(reason)

    async def destroy(self) -> None:
        self.end_reason = self.end_reason or "deleted"
        self.let_go(ended_error(self.end_reason))
        await self.machine.destroy()

    def let_go(self, failure: ClocheError) -> None:
        """Leave the machine running, for the next server to adopt."""
        self._watcher.cancel()
        self.channel.close(failure)


@contextlib.asynccontextmanager
async def destroyed_after(guest: Guest, *, only_on_failure: bool = False) -> AsyncIterator[Guest]:
    try:
        yield guest
    except BaseException:
        await asyncio.shield(guest.destroy())
        raise
    if not only_on_failure:
        await guest.destroy()
