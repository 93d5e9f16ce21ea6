"""Creates that wait for room. Teams take turns, and each key's creates keep their order."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from cloche.control.access import Caller
from cloche.errors import CapacityError, ClocheError, LimitError, QuotaError
from cloche.host.capacity import MemoryShortError
from cloche.system.tasks import Tasks

MAX_WAITING = 1000
"""In each team."""
# Memory also comes free with no sandbox ending, and then nothing says so.
_LOOK_AGAIN = 1
Release = Callable[[], object]
Reserve = Callable[[], Awaitable[Release]]
"""Holds room until its result is called. Raises QuotaError or MemoryShortError if there is none."""


@dataclass(eq=False)
class _Place:
    key_id: str | None
    reserve: Reserve
    outcome: asyncio.Future[Release] = field(default_factory=asyncio.Future)
    why: ClocheError | None = None


class Queue:
    def __init__(self) -> None:
        self.lines: dict[str, list[_Place]] = {}
        self._last_served: dict[str, float] = {}
        self._changed, self._tasks = asyncio.Event(), Tasks()
        self._serving: asyncio.Task[None] | None = None

    def review(self) -> None:
        self._changed.set()

    async def wait(self, caller: Caller, seconds: float, reserve: Reserve) -> Release:
        if len(line := self.lines.setdefault(caller.team_id, [])) >= MAX_WAITING:
            raise LimitError(f"the team has {MAX_WAITING} creates waiting", "Try again later.")
        line.append(place := _Place(caller.key_id, reserve))
        self.review()
        if not self._serving or self._serving.done():
            self._serving = self._tasks.spawn(self._serve())
        try:
            await asyncio.wait([place.outcome], timeout=seconds)
        except asyncio.CancelledError:
            if place.outcome.done() and not place.outcome.exception():
                place.outcome.result()()
            raise
        finally:
            place.outcome.cancel()
            line.remove(place)
            if not line:
                del self.lines[caller.team_id]
            self.review()
        if place.outcome.cancelled():
            why = place.why or CapacityError("others are ahead of it")
            kind = QuotaError if isinstance(why, QuotaError) else CapacityError
            message = f"there was no room in {seconds:g} s: {why.message}"
            raise kind(message, "Pause or delete some sandboxes, or wait longer.")
        return place.outcome.result()

    async def _serve(self) -> None:
        while self.lines:
            self._changed.clear()
            if not await self._serve_one():
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), _LOOK_AGAIN)

    async def _serve_one(self) -> bool:
        """One who lacks quota is passed over. One whom the host lacks room for is not."""
        for team in sorted(self.lines, key=lambda each: self._last_served.get(each, 0)):
            stuck: dict[str | None, QuotaError] = {}
            for place in list(self.lines.get(team, ())):
                place.why = stuck.get(place.key_id)
                if place.why or place.outcome.done():
                    continue
                try:
                    release = await place.reserve()
                except QuotaError as error:
                    place.why = stuck[place.key_id] = error
                    continue
                except MemoryShortError as error:
                    place.why = error
                    return False
                except ClocheError as error:
                    if not place.outcome.done():
                        place.outcome.set_exception(error)
                    continue
                self._last_served[team] = time.monotonic()
                release() if place.outcome.done() else place.outcome.set_result(release)
                return True
        return False

    async def close(self) -> None:
        await self._tasks.drain(0)
