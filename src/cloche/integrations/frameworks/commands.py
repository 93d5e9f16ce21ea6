"""Commands as frameworks expect them: output is bounded, and a cancelled call ends its command."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import anyio

from cloche import (
    AsyncProcess,
    AsyncSandbox,
    Chunk,
    ClocheError,
    FileError,
    InvalidArgumentError,
    PathNotFoundError,
    ProgramNotFoundError,
    ProgramNotRunnableError,
    WrongStateError,
)
from cloche.client.messages import Command
from cloche.client.runners import AsyncRunner

PIECE = 1 << 20
CANNOT_START = (
    ProgramNotFoundError,
    ProgramNotRunnableError,
    PathNotFoundError,
    FileError,
    InvalidArgumentError,
)
"""The command's own faults. Frameworks show these to the model, as a shell would."""

Input = bytes | Iterator[bytes] | None


def shell_status(error: ClocheError) -> int:
    return 127 if isinstance(error, ProgramNotFoundError) else 126


class Tail:
    """The last `limit` bytes of some output."""

    def __init__(self, limit: int) -> None:
        self._limit, self._kept = limit, bytearray()
        self.truncated = False

    def add(self, chunk: Chunk) -> None:
        self._kept += chunk.data
        self.truncated |= bool(chunk.skipped) or len(self._kept) > self._limit
        del self._kept[: -self._limit]

    @property
    def data(self) -> bytes:
        return bytes(self._kept)

    @property
    def text(self) -> str:
        return self._kept.decode(errors="replace")


class Tails:
    def __init__(self, limit: int) -> None:
        self.stdout, self.stderr = Tail(limit), Tail(limit)

    async def add(self, chunk: Chunk) -> None:
        (self.stdout if chunk.stream == "stdout" else self.stderr).add(chunk)


async def start(box: AsyncSandbox, cmd: Command, **options: Any) -> AsyncProcess:
    """A caller who is cancelled meanwhile leaves no command behind."""
    starting = asyncio.ensure_future(box.start(cmd, **options))
    try:
        return await asyncio.shield(starting)
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True), contextlib.suppress(ClocheError):
            await (await starting).kill()
        raise


async def run(
    box: AsyncSandbox,
    cmd: Command,
    take: Callable[[Chunk], Awaitable[None]],
    *,
    stdin: Input = None,
    **options: Any,
) -> tuple[int, str]:
    """Returns the exit code and the end's reason. If `take` raises, the command is killed."""
    if isinstance(stdin, bytes) and len(whole := stdin) > PIECE:
        stdin = (whole[at : at + PIECE] for at in range(0, len(whole), PIECE))
    process = await start(box, cmd, stdin=isinstance(stdin, Iterator) or stdin, **options)
    jobs = [asyncio.ensure_future(_follow(process, take))]
    if isinstance(stdin, Iterator):
        jobs.append(asyncio.ensure_future(_feed(process, stdin)))
    try:
        await asyncio.gather(*jobs)
    except BaseException:
        for job in jobs:
            job.cancel()
        with anyio.CancelScope(shield=True), contextlib.suppress(ClocheError):
            await asyncio.wait(jobs)
            await process.kill()
        raise
    assert process.exit_code is not None and process.end_reason
    return process.exit_code, process.end_reason


async def _follow(process: AsyncProcess, take: Callable[[Chunk], Awaitable[None]]) -> None:
    async with contextlib.aclosing(process.output()) as chunks:
        async for chunk in chunks:
            await take(chunk)


async def _feed(process: AsyncProcess, pieces: Iterator[bytes]) -> None:
    # A command need not read its input.
    with contextlib.suppress(WrongStateError):
        async for piece in AsyncRunner.pieces(pieces):
            await process.write(piece)
        await process.close_stdin()
