"""Background tasks with an owner, who sees their failures and ends them."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from cloche.errors import ClocheError

T = TypeVar("T")
Chore = Callable[[], Awaitable[object]]
log = logging.getLogger(__name__)


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run work that nobody awaits. A failure is logged."""
        task = self.own(work)
        task.add_done_callback(_log_failure)
        return task

    async def finish(self, work: Coroutine[Any, Any, T]) -> T:
        """Await work that goes on to its end even if the caller is cancelled."""
        return await asyncio.shield(self.own(work))

    def attempt(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run work that its caller may give up on. A ClocheError is not logged."""
        task = self.own(work)
        task.add_done_callback(_log_a_fault)
        return task

    def own(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run work whose failure is for those who await it."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def drain(self, patience: float) -> None:
        """Give the tasks this long to end by themselves, then cancel them."""
        if self._running and patience:
            await asyncio.wait(self._running, timeout=patience)
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)


def _log_failure(task: asyncio.Task[Any]) -> None:
    if not task.cancelled() and (error := task.exception()):
        expected = isinstance(error, ClocheError)
        log.error("a background task failed: %s", error, exc_info=None if expected else error)


def _log_a_fault(task: asyncio.Task[Any]) -> None:
    if not (task.cancelled() or isinstance(task.exception(), ClocheError)):
        _log_failure(task)


async def all_settled(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like gather, but the first failure is raised only when nothing is still under way."""
    results = []
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results


async def to_its_end(work: Coroutine[Any, Any, T]) -> T:
    """A cancellation takes effect only when the work is over."""
    task, cancelled = asyncio.create_task(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        task.exception()
        raise cancelled
    return task.result()


async def repeat(chore: Chore, interval: float, most_busy: float = 1) -> None:
    """A slow one is done less often, so that it takes no more than that share of the time."""
    last_said = ""
    while True:
        began = time.monotonic()
        try:
            await chore()
            last_said = ""
        except Exception as error:
            if last_said != (last_said := str(error)):
                is_a_fault = not isinstance(error, ClocheError)
                log.warning("a chore is behind: %s", error, exc_info=is_a_fault)
        took = time.monotonic() - began
        await asyncio.sleep(min(max(interval, took / most_busy), 10 * interval))
