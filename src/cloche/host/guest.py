"""A machine together with the channel to its agent."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Sequence

from cloche.engines.interface import Engine, Machine, MachineSpec
from cloche.errors import ClocheError, SandboxEndedError
from cloche.host import agent_code
from cloche.host.channel import Channel
from cloche.wire import frames

log = logging.getLogger(__name__)

ENDINGS = {
    "deleted": "it was deleted",
    "out_of_memory": "it used more memory than its size allows",
    "process_limit": "it made more processes than its limit allows",
    "agent_exited": "its agent was killed, or its engine crashed",
    "protocol_violation": "it sent garbage on its channel",
    "lost": "it ended while no server was running, perhaps at a reboot",
}


def ended_error(reason: str) -> SandboxEndedError:
    return SandboxEndedError(f"the sandbox has ended: {ENDINGS.get(reason, reason)}")


class Guest:
    def __init__(self, machine: Machine, preamble: bytes = b"") -> None:
        self.machine = machine
        self.end_reason: str | None = None
        self.on_end: Callable[[str], None] = lambda reason: None
        self.channel = Channel(machine.open_channel(), self._violated)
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
        self.channel.open("settle", hostname=hostname, max_tasks=max_tasks, keep=keep)

    async def _watch(self) -> None:
        reason = await self.machine.ended()
        if not self.end_reason:
            log.warning("%s ended (%s): %r", self.machine.id, reason, self.machine.diagnostics())
            self._end(reason)

    def _violated(self, detail: str) -> None:
        log.warning("%s broke the protocol: %s", self.machine.id, detail)
        self._end("protocol_violation")

    def _end(self, reason: str) -> None:
        if not self.end_reason:
            self.end_reason = reason
            self.channel.close(ended_error(reason))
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
