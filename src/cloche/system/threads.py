"""Long work in a thread, which ends soon after whoever awaits it is cancelled."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from cloche.system.storage import full_disk_explained

T = TypeVar("T")
# Apart from asyncio's own, which short work for running sandboxes must not have to wait for.
_threads = ThreadPoolExecutor(4, thread_name_prefix="long-work")
# And a pause must not have to wait for images to be converted.
_for_saving = ThreadPoolExecutor(64, thread_name_prefix="saving")
_BATCH = 1 << 20
_own = threading.local()


class _Abandoned(BaseException):
    pass


def stop_if_abandoned() -> None:
    """For the work to call often."""
    if (abandoned := getattr(_own, "abandoned", None)) and abandoned.is_set():
        raise _Abandoned


async def in_saving_thread(work: Callable[[], T]) -> T:
    return await in_thread(work, _for_saving)


async def batches(pieces: Iterator[bytes], *, is_saving: bool = True) -> AsyncGenerator[bytes]:
    """Of pieces that are slow to make."""

    def take() -> bytes:
        batch = bytearray()
        while len(batch) < _BATCH and (piece := next(pieces, None)) is not None:
            batch += piece
        return bytes(batch)

    while batch := await in_thread(take, _for_saving if is_saving else _threads):
        yield batch


async def in_thread(work: Callable[[], T], threads: ThreadPoolExecutor = _threads) -> T:
    """When this returns or raises, the work touches nothing any more."""
    abandoned = threading.Event()

    def run() -> T:
        _own.abandoned = abandoned
        stop_if_abandoned()
        with full_disk_explained():
            return work()

    running = asyncio.get_running_loop().run_in_executor(threads, run)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        abandoned.set()
        await asyncio.shield(asyncio.gather(running, return_exceptions=True))
        raise
