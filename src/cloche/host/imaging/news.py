"""What a long job tells the client that waits for it."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any

Event = dict[str, object]
_BACKLOG, _INTERVAL = 64, 0.1


class News:
    """This one has no listener."""

    def progress(self, step: str, done: float | None) -> None:
        """From any thread. Every step is passed on, and of its `done` only the latest."""

    async def tell(self, kind: str, **fields: object) -> None:
        """Waits for a listener that lags."""


class _Heard(News):
    def __init__(self) -> None:
        self.events: asyncio.Queue[Event] = asyncio.Queue(_BACKLOG)
        self._steps: dict[str, float | None] = {}
        self._lock = threading.Lock()

    def progress(self, step: str, done: float | None) -> None:
        with self._lock:
            self._steps[step] = done

    def take_progress(self) -> list[Event]:
        with self._lock:
            steps, self._steps = self._steps, {}
        return [{"type": "progress", "step": step, "done": done} for step, done in steps.items()]

    async def tell(self, kind: str, **fields: object) -> None:
        for event in (*self.take_progress(), {"type": kind, **fields}):
            await self.events.put(event)


async def news_of(job: Callable[[News], Coroutine[Any, Any, None]]) -> AsyncGenerator[Event]:
    """Closing this ends the job."""
    news = _Heard()
    working = asyncio.create_task(job(news))
    taking = asyncio.create_task(news.events.get())
    try:
        while True:
            await asyncio.wait([working, taking], timeout=_INTERVAL, return_when="FIRST_COMPLETED")
            if taking.done():
                yield taking.result()
                taking = asyncio.create_task(news.events.get())
            elif news.events.empty():
                has_ended = working.done()
                for event in news.take_progress():
                    yield event
                if has_ended:
                    working.result()
                    return
    finally:
        taking.cancel()
        working.cancel()
        await asyncio.shield(asyncio.gather(working, taking, return_exceptions=True))
