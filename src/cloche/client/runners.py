"""The few things that differ between the two forms of the SDK, each as a pair."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Hashable,
    Iterable,
    Iterator,
)
from os import getpid
from typing import Any, TypeVar

import httpx

from cloche.client.messages import as_bytes

T = TypeVar("T")


class SyncRunner:
    sleep = staticmethod(time.sleep)

    @staticmethod
    def blocking(work: Callable[[], T]) -> T:
        return work()

    @staticmethod
    def called(callback: Callable[[T], object], value: T) -> None:
        callback(value)

    @staticmethod
    def pieces(source: Iterable[bytes]) -> Iterator[bytes]:
        yield from map(as_bytes, source)

    @staticmethod
    def shielded() -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    @staticmethod
    def lock() -> contextlib.AbstractContextManager[object]:
        return threading.Lock()

    @staticmethod
    def transport(**options: Any) -> httpx.BaseTransport:
        if "uds" not in options:
            return httpx.HTTPTransport(**options)
        from cloche.client.own_socket import OwnSocket

        return OwnSocket(options["uds"])

    @staticmethod
    def websocket(uri: str, **options: Any) -> Any:
        from websockets.sync import client

        return (client.unix_connect if "path" in options else client.connect)(uri=uri, **options)

    @staticmethod
    def receive(websocket: Any, timeout: float | None) -> Any:
        return websocket.recv(timeout)

    @staticmethod
    def owner() -> Hashable:
        """Connections belong to one of these."""
        return getpid()

    @staticmethod
    def is_gone(owner: Hashable) -> bool:
        return owner != getpid()


class AsyncRunner:
    """anyio is imported late, so that programs with no event loop don't pay for it."""

    @staticmethod
    async def sleep(seconds: float) -> None:
        import anyio

        await anyio.sleep(seconds)

    @staticmethod
    async def blocking(work: Callable[[], T]) -> T:
        import anyio.to_thread

        return await anyio.to_thread.run_sync(work)

    @staticmethod
    async def called(callback: Callable[[T], object], value: T) -> None:
        if isinstance(outcome := callback(value), Awaitable):
            await outcome

    @staticmethod
    async def pieces(source: Iterable[bytes] | AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        if isinstance(source, AsyncIterable):
            async for piece in source:
                yield as_bytes(piece)
            return
        iterator = iter(source)
        while (taken := await AsyncRunner.blocking(lambda: next(iterator, None))) is not None:
            yield as_bytes(taken)

    @staticmethod
    def shielded() -> contextlib.AbstractContextManager[object]:
        import anyio

        return anyio.CancelScope(shield=True)

    @staticmethod
    def lock() -> contextlib.AbstractAsyncContextManager[object]:
        import asyncio

        return asyncio.Lock()

    @staticmethod
    def transport(**options: Any) -> httpx.AsyncBaseTransport:
        return httpx.AsyncHTTPTransport(**options)

    @staticmethod
    async def websocket(uri: str, **options: Any) -> Any:
        import asyncio

        from websockets.asyncio import client

        opening = (client.unix_connect if "path" in options else client.connect)(uri=uri, **options)
        try:
            return await opening
        except asyncio.TimeoutError:
            raise TimeoutError("timed out") from None

    @staticmethod
    async def receive(websocket: Any, timeout: float | None) -> Any:
        import anyio

        with anyio.fail_after(timeout):
            return await websocket.recv()

    @staticmethod
    def owner() -> Hashable:
        import asyncio

        return asyncio.get_running_loop()

    @staticmethod
    def is_gone(owner: Hashable) -> bool:
        import asyncio

        return isinstance(owner, asyncio.AbstractEventLoop) and owner.is_closed()
