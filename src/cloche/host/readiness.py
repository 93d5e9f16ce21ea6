"""Starts a template's command, and waits until what it starts is ready."""

from __future__ import annotations

import asyncio
import contextlib
from dataclasses import dataclass

import anyio

from cloche.errors import TemplateNotReadyError
from cloche.host import inbound
from cloche.host.commands import CommandSpec
from cloche.host.process import Chunk, Process
from cloche.host.replies import printable
from cloche.host.sandbox import Sandbox

START = "start"
"""The id of the start command, in every sandbox that inherits it."""
_POLL, _TAIL = 0.1, 2000


@dataclass(frozen=True)
class Checks:
    """All that are given must pass. With none, the start command must end."""

    cmd: str | list[str] | None
    port: int | None
    output: str | None
    timeout: float


class Readiness:
    def __init__(self, sandbox: Sandbox, checks: Checks) -> None:
        self._sandbox, self._checks = sandbox, checks
        self._said = self._check_said = b""
        self._offset, self._has_said_it = 0, False

    async def wait(self, start: CommandSpec | None) -> None:
        process = await self._sandbox.commands.start(START, start) if start else None
        lacking: str | None = "its check has not ended"
        with anyio.move_on_after(self._checks.timeout):
            while lacking := await self._lacking(process):
                await asyncio.sleep(_POLL)
            return
        message = f"the template was not ready after {self._checks.timeout:g} s: {lacking}"
        raise TemplateNotReadyError(message + self._last_words())

    async def _lacking(self, process: Process | None) -> str | None:
        checks, has_ended = self._checks, bool(process and process.finished.is_set())
        if process:
            await self._read(process)
            if has_ended and (code := process.info().exit_code) != 0:
                if code is None:
                    raise self._sandbox.why_ended()
                message = f"the start command ended with code {code}"
                raise TemplateNotReadyError(message + self._last_words())
        if checks.output and not self._has_said_it:
            if has_ended:
                message = f"the start command ended before it wrote {checks.output!r}"
                raise TemplateNotReadyError(message + self._last_words())
            return f"the start command has not written {checks.output!r}"
        if checks.port and not await inbound.listens(self._sandbox, checks.port):
            return f"nothing listens on port {checks.port}"
        if checks.cmd and (code := await self._run(checks.cmd)):
            return f"its check ends with code {code}"
        if process and not (has_ended or checks.cmd or checks.port or checks.output):
            return "the start command is still running, and no check says when it is ready"
        return None

    async def _read(self, process: Process) -> None:
        wanted = (self._checks.output or "").encode(errors="replace")
        async with contextlib.aclosing(process.read(self._offset, follow=False)) as batches:
            async for batch in batches:
                for each in batch:
                    if isinstance(each, Chunk):
                        self._said = self._said[-_TAIL:] + each.data
                        self._has_said_it |= wanted in self._said
                        self._offset = each.offset + len(each.data)

    async def _run(self, cmd: str | list[str]) -> int:
        async def on_output(stream: int, data: bytes) -> None:
            self._check_said = (self._check_said + data)[-_TAIL:]

        self._check_said = b""
        return (await self._sandbox.guest.run(cmd, on_output, env=self._sandbox.env())).exit_code

    def _last_words(self) -> str:
        parts = (self._said[-_TAIL:], self._check_said)
        lines = (line for part in parts for line in part.decode(errors="replace").splitlines()[-8:])
        return "".join(f"\n  {printable(line)}" for line in lines)
