"""One change at a time for each sandbox. A change goes on to its end if its caller leaves."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cloche.errors import ServerUnavailableError
from cloche.host.guest import ended_error
from cloche.system.tasks import Tasks

T = TypeVar("T")


@dataclass
class _Queue:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    changes: dict[asyncio.Task[Any], bool] = field(default_factory=dict)
    """Whether each gives way to a delete."""


class Turns:
    def __init__(self) -> None:
        self._queues: dict[str, _Queue] = {}
        self._tasks, self._is_closing = Tasks(), False

    def is_busy(self, key: str) -> bool:
        return key in self._queues

    async def take(self, key: str, change: Callable[[], Awaitable[T]], *, last: bool = False) -> T:
        """The `last` one ends those before it, which a guest could make last for an hour."""
        queue = self._queues.setdefault(key, _Queue())

        async def in_turn() -> T:
            async with queue.lock:
                return await change()

        def leave(task: asyncio.Task[T]) -> None:
            task.cancelled() or task.exception()
            del queue.changes[task]
            if not queue.changes:
                del self._queues[key]

        for other, gives_way in queue.changes.items() if last else ():
            if gives_way:
                queue.changes[other] = False
                other.cancel()
        queue.changes[task := self._tasks.own(in_turn())] = not last
        task.add_done_callback(leave)
        await asyncio.wait([task])
        if task.cancelled():
            stopping = ServerUnavailableError("the server is stopping", "Try again.")
            raise stopping if self._is_closing else ended_error("deleted")
        return task.result()

    async def close(self) -> None:
        self._is_closing = True
        await self._tasks.drain(10)
