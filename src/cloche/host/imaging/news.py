"""What a long job tells the client that waits for it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any

Event = dict[str, object]
_BACKLOG, _INTERVAL = 64, 0.1


class News:
    """This one has no listener."""

    def progress(self, step: str, done: float | None) -> None:
        """From any thread. Only the latest is passed on."""

    async def tell(self, kind: str, **fields: object) -> None:
        """Waits for a listener that lags."""


class _Heard(News):
    def __init__(self) -> None:
        self.events: asyncio.Queue[Event] = asyncio.Queue(_BACKLOG)
        self.latest: tuple[str, float | None] | None = None

    def progress(self, step: str, done: float | None) -> None:
        self.latest = step, done

    async def tell(self, kind: str, **fields: object) -> None:
        self.latest = None
        await self.events.put({"type": kind, **fields})


async def news_of(job: Callable[[News], Coroutine[Any, Any, None]]) -> AsyncGenerator[Event]:
    """Closing this ends the job."""
    news, shown = _Heard(), None
    working = asyncio.create_task(job(news))
    taking = asyncio.create_task(news.events.get())
    try:
        while True:
            await asyncio.wait([working, taking], timeout=_INTERVAL, return_when="FIRST_COMPLETED")
            if taking.done():
                yield taking.result()
                taking = asyncio.create_task(news.events.get())
            elif working.done() and news.events.empty():
                working.result()
                return
            elif news.latest and news.latest != shown:
                step, done = shown = news.latest
                yield {"type": "progress", "step": step, "done": done}
    finally:
        taking.cancel()
        working.cancel()
        await asyncio.shield(asyncio.gather(working, taking, return_exceptions=True))
