"""Connections as the gateway sees them, whatever carries them."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Pipe(Protocol):
    """One task reads and one writes. Either gets an OSError if the connection breaks."""

    async def read(self) -> bytes:
        """Nothing at the end. If it is cancelled, it has taken nothing."""

    async def write(self, data: bytes) -> None: ...

    async def end(self) -> None:
        """No more will be written."""

    def close(self, *, in_order: bool) -> None:
        """If not in order, the other side sees a reset. Only the first call counts."""


class Wrapped:
    """A pipe on top of another."""

    def __init__(self, inner: Pipe) -> None:
        self.inner = inner

    async def read(self) -> bytes:
        return await self.inner.read()

    async def write(self, data: bytes) -> None:
        await self.inner.write(data)

    async def end(self) -> None:
        await self.inner.end()

    def close(self, *, in_order: bool) -> None:
        self.inner.close(in_order=in_order)


class Counted(Wrapped):
    """The guest's end: what is read here, the guest has sent."""

    sent = received = 0

    async def read(self) -> bytes:
        data = await self.inner.read()
        self.sent += len(data)
        return data

    async def write(self, data: bytes) -> None:
        await self.inner.write(data)
        self.received += len(data)

    def counts(self) -> tuple[int, int]:
        return self.sent, self.received


class Prefixed(Wrapped):
    """With bytes that were read ahead."""

    def __init__(self, inner: Pipe, ahead: bytes = b"") -> None:
        super().__init__(inner)
        self.ahead = ahead

    async def read(self) -> bytes:
        data, self.ahead = self.ahead, b""
        return data or await self.inner.read()

    async def read_ahead(self) -> bool:
        """Returns False at the end."""
        data = await self.inner.read()
        self.ahead += data
        return bool(data)


@contextlib.asynccontextmanager
async def beside(work: Awaitable[T]) -> AsyncIterator[asyncio.Future[T]]:
    """Work that goes on during the block. Its failure is for the block to look at."""
    task = asyncio.ensure_future(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        yield task
    finally:
        if task.cancel():
            await asyncio.wait([task])


async def first_of(*tasks: asyncio.Future[Any]) -> None:
    await asyncio.wait(tasks, return_when="FIRST_COMPLETED")


async def join(near: Pipe, far: Pipe, on_sent: Callable[[bytes], object] | None = None) -> None:
    """Until both have ended, or either breaks."""
    failures: list[OSError] = []

    async def send() -> None:
        """If `far` has stopped reading, its last words still count."""
        while True:
            data = await near.read()
            if on_sent:
                on_sent(data)
            try:
                if not data:
                    return await far.end()
                await far.write(data)
            except OSError as error:
                failures.extend([error] * isinstance(error, ConnectionResetError))
                return None

    async def receive() -> None:
        while data := await far.read():
            await near.write(data)
        if failures:
            # The write took the kernel's one report of a reset.
            raise failures[0]
        await near.end()

    await _both(send(), receive())


async def join_and_close(near: Pipe, far: Pipe) -> None:
    """Closes `far`. Raises OSError if either has broken, for the owner of `near`."""
    try:
        await join(near, far)
        far.close(in_order=True)
    finally:
        far.close(in_order=False)


async def _both(first: Awaitable[object], second: Awaitable[object]) -> None:
    async with beside(first) as one, beside(second) as other:
        for task in (await asyncio.wait([one, other], return_when="FIRST_EXCEPTION"))[0]:
            task.result()
