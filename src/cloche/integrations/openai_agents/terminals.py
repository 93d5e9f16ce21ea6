"""Commands that a model comes back to. The server keeps their output, so nothing reads between."""

from __future__ import annotations

import asyncio
import codecs
import contextlib
import time
from typing import Any

import anyio
from agents.sandbox.errors import ExecTimeoutError, PtySessionNotFoundError
from agents.sandbox.session import pty_types
from agents.sandbox.session.pty_types import PtyExecUpdate

from cloche import AsyncProcess, AsyncSandbox, NotFoundError, WrongStateError
from cloche.integrations.frameworks import commands

MAX_OUTPUT = 10 << 20


class _Command:
    def __init__(self, process: AsyncProcess, tty: bool, timeout: float | None) -> None:
        self.process, self.tty, self.timeout = process, tty, timeout
        self.last_used = time.monotonic()
        self._offset, self._turn = 0, asyncio.Lock()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    async def read(self, milliseconds: int) -> tuple[str, bool]:
        """What is new, and whether that is all. A call that is cancelled takes nothing."""
        async with self._turn:
            output, offset = commands.Tail(MAX_OUTPUT), self._offset
            with anyio.move_on_after(milliseconds / 1000) as waiting:
                async with contextlib.aclosing(self.process.output(offset)) as chunks:
                    async for chunk in chunks:
                        output.add(chunk)
                        offset = chunk.offset + len(chunk.data)
            self._offset, self.last_used = offset, time.monotonic()
            is_over = not waiting.cancelled_caught
            return self._decoder.decode(output.data, final=is_over), is_over


class Terminals:
    def __init__(self) -> None:
        self._open: dict[int, _Command] = {}

    async def start(
        self, box: AsyncSandbox, cmd: list[str], tty: bool, timeout: float | None, **options: Any
    ) -> int:
        if len(self._open) >= pty_types.PTY_PROCESSES_MAX:
            await self._make_room(box)
        process = await commands.start(box, cmd, pty=tty, timeout=timeout, **options)
        number: int = pty_types.allocate_pty_process_id(set(self._open))
        self._open[number] = _Command(process, tty, timeout)
        return number

    async def _make_room(self, box: AsyncSandbox) -> None:
        running = {each.id for each in await box.processes() if each.state == "running"}
        uses = [(n, it.last_used, it.process.id not in running) for n, it in self._open.items()]
        if (number := pty_types.process_id_to_prune_from_meta(uses)) is not None:
            await self._end(number)

    def _find(self, number: int) -> _Command:
        if number not in self._open:
            raise PtySessionNotFoundError(session_id=number)
        return self._open[number]

    async def write(self, number: int, text: str) -> None:
        if not (command := self._find(number)).tty:
            # The SDK's tool knows this error by its words.
            raise RuntimeError("stdin is not available for this process")
        with contextlib.suppress(WrongStateError):
            await command.process.write(text)

    async def read(self, number: int, milliseconds: int, max_tokens: int | None) -> PtyExecUpdate:
        text, is_over = await (command := self._find(number)).read(milliseconds)
        process = command.process
        if is_over:
            self._open.pop(number, None)
            if process.end_reason == "timeout":
                raise ExecTimeoutError(command=process.cmd, timeout_s=command.timeout)
        text, tokens = pty_types.truncate_text_by_tokens(text, max_tokens)
        return PtyExecUpdate(
            process_id=None if is_over else number,
            output=text.encode(),
            exit_code=process.exit_code if is_over else None,
            original_token_count=tokens,
        )

    async def _end(self, number: int) -> None:
        if command := self._open.get(number):
            with contextlib.suppress(NotFoundError, WrongStateError):
                await command.process.kill()
            self._open.pop(number, None)

    async def end_all(self) -> None:
        for number in list(self._open):
            await self._end(number)
