"""The agent's own long-lived programs, such as a code context, as the host drives them.

Each is a command. Requests are lines on its input and events are lines in its output, so it has
what commands have: it outlasts the server, and is in pauses, forks and snapshots. When its command
has ended, a new one with the same name takes over.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import secrets
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any

from cloche.errors import GuestError, LimitError, NotFoundError, WrongStateError
from cloche.host.commands import CommandSpec
from cloche.host.process import Chunk, Process, Service
from cloche.host.replies import passable_json, printable
from cloche.host.sandbox import Sandbox

MAX_RUNNING, MAX_LINE = 64, 32 << 20
_KEPT_COMMANDS, _LAST_BYTES = 16, 4000
_ENDINGS = {
    "killed": "it was killed",
    "out_of_memory": "it ran out of memory",
    "process_limit": "it made too many processes",
    "sandbox_ended": "the sandbox ended",
    "sandbox_stopped": "the sandbox was stopped",
    "sandbox_rewound": "the sandbox was rewound",
    "sandbox_recovered": "the sandbox came back from a saved state",
}


@dataclass(frozen=True)
class Line:
    """`end` is the offset after it. One with no `body` stands for output that has gone."""

    body: bytes | None
    start: int
    end: int

    def event(self) -> dict[str, Any]:
        try:
            found = passable_json(self.body or b"")
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise GuestError("the sandbox sent an event that is not a JSON object")
        return found


class Services:
    """Those of one kind in one sandbox."""

    def __init__(self, sandbox: Sandbox, kind: str) -> None:
        self._sandbox, self._kind = sandbox, kind

    def all(self) -> dict[str, Process]:
        return {name: commands[-1] for name, commands in sorted(self.by_name().items())}

    def commands(self, name: str) -> list[Process]:
        if found := self.by_name().get(name):
            return found
        raise self._missing(name[:80])

    def _missing(self, name: str) -> NotFoundError:
        return NotFoundError(f"the sandbox has no {self._kind} {name!r}")

    def find(self, name: str) -> Process:
        return self.commands(name)[-1]

    def by_name(self) -> dict[str, list[Process]]:
        """Each one's commands. The last is the one that runs, or else the latest."""
        found: dict[str, list[Process]] = {}
        ours = (it for it in self._sandbox.journal.processes.values() if it.service)
        for process in sorted(ours, key=lambda it: (not it.finished.is_set(), it.info().started)):
            if (service := service_of(process)).kind == self._kind:
                found.setdefault(service.name, []).append(process)
        return found

    async def start(self, service: Service) -> Process:
        """It is listed before this first waits, so no two callers start the same one."""
        known = self.by_name()
        if sum(not each[-1].finished.is_set() for each in known.values()) >= MAX_RUNNING:
            raise LimitError(f"the sandbox has {MAX_RUNNING} of these running", "Delete some.")
        for old in known.get(service.name, [])[:-_KEPT_COMMANDS]:
            self._sandbox.journal.remove(old)
        cmd = [f"cloche-{self._kind}", service.variant, service.name]
        env = service.env | ({"CLOCHE_SERVICE": json.dumps(s)} if (s := service.settings) else {})
        spec = CommandSpec(cmd, service.cwd, env, service.user, True, None, None, service)
        return await self._sandbox.commands.start(self._kind + secrets.token_hex(8), spec)

    async def running(self, name: str) -> Process | None:
        """If it gives None, start() can follow with no wait between."""
        while (found := self.by_name().get(name)) and not found[-1].finished.is_set():
            await self._sandbox.guest.channel.in_time(found[-1].acknowledged.wait())
            if not found[-1].refusal:
                return found[-1]
            await asyncio.sleep(0.01)
        return None

    async def send(self, process: Process, **request: object) -> None:
        """One that has ended takes nothing, and its readers learn why."""
        data = b"\n%s\n" % json.dumps(request).encode()
        async with process.writing:
            try:
                await self._sandbox.commands.write(process.id, data, None, False)
            except WrongStateError as error:
                if type(error) is not WrongStateError:
                    raise

    async def kill(self, commands: list[Process]) -> None:
        """With all that they started."""
        for process in commands:
            await self._sandbox.commands.kill(process.id)
            await self._sandbox.guest.channel.in_time(process.finished.wait())

    async def delete(self, commands: list[Process]) -> None:
        await self.kill(commands)
        for process in commands:
            self._sandbox.journal.remove(process)


def service_of(process: Process) -> Service:
    assert process.service
    return process.service


async def lines_of(
    process: Process, subject: bytes, offset: int, follow: bool
) -> AsyncGenerator[list[Line]]:
    """Those of one subject, and any gaps. Other lines cost no more than a search past them."""
    begun, opening = bytearray(b"\n"), b"\n%s " % subject
    async with contextlib.aclosing(process.read(offset, follow)) as batches:
        async for batch in batches:
            lines = []
            for item in batch:
                if not isinstance(item, Chunk):
                    lines.append(Line(None, item.offset, item.offset + item.size))
                    begun.clear()
                elif item.stream == "stdout":
                    begun += item.data
                    if b"\n" in item.data:
                        start, last = item.offset + len(item.data) - len(begun), begun.rfind(b"\n")
                        end = 0
                        while (at := begun.find(opening, end, last)) >= 0:
                            body = bytes(
                                begun[at + len(opening) : (end := begun.find(b"\n", at + 1))]
                            )
                            lines.append(Line(body, start + at + 1, start + end + 1))
                        del begun[:last]
                    if len(begun) > MAX_LINE:
                        raise GuestError(f"the sandbox sent an event of over {MAX_LINE >> 20} MiB")
            yield lines


async def end_detail(process: Process) -> str | None:
    if not process.finished.is_set():
        return None
    cause, last_words = await how_it_ended(process)
    return f"{cause}. Its last output:\n{last_words}" if last_words else cause


async def how_it_ended(process: Process) -> tuple[str, str]:
    """The cause, and its last words. Precondition: it has ended."""
    info, said = process.info(), b""
    async with contextlib.aclosing(
        process.read(max(info.output_bytes - _LAST_BYTES, 0), False)
    ) as it:
        async for batch in it:
            said += b"".join(c.data for c in batch if isinstance(c, Chunk) and c.stream == "stderr")
    code = info.exit_code or 0
    usual = f"it was ended by signal {code - 128}" if code > 128 else f"it exited with code {code}"
    cause = _ENDINGS.get(info.end_reason or "", usual if info.state == "ended" else "it was lost")
    return cause, "\n".join(map(printable, said.decode(errors="replace").splitlines()))
