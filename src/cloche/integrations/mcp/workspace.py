"""The sandboxes and snapshots that a model may touch."""

from __future__ import annotations

import asyncio
import contextlib
import secrets
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar

from cloche.client._async.connection import AsyncConnection
from cloche.client._async.sandbox import AsyncSandbox
from cloche.client._async.snapshot import AsyncSnapshot
from cloche.client.messages import segment
from cloche.errors import (
    InvalidArgumentError,
    LimitError,
    SandboxNotFoundError,
    SetupPendingError,
    SnapshotNotFoundError,
)
from cloche.integrations.mcp.settings import TAG, Settings

MAX_SNAPSHOTS = 100
_SANDBOXES, _SNAPSHOTS = "/v1/sandboxes", "/v1/snapshots"
_making: weakref.WeakValueDictionary[object, asyncio.Lock] = weakref.WeakValueDictionary()


class Workspace:
    def __init__(self, connection: AsyncConnection, settings: Settings) -> None:
        self._connection, self.settings = connection, settings

    async def all(self) -> list[AsyncSandbox]:
        found = await self._connection.items(_SANDBOXES, tag=f"{TAG}={self.settings.scope}")
        return [AsyncSandbox(self._connection, info) for info in found]

    async def find(self, reference: str) -> AsyncSandbox:
        """Any other may have a wider network, secrets or host folders, and so does not exist."""
        try:
            info = await self._connection.call("GET", f"{_SANDBOXES}/{segment(reference)}")
            if info["tags"].get(TAG) == self.settings.scope:
                return AsyncSandbox(self._connection, info)
        except SandboxNotFoundError:
            pass
        hint = "Use list_sandboxes, or create_sandbox."
        raise SandboxNotFoundError(f"there is no sandbox {reference[:80]!r}", hint)

    @contextlib.asynccontextmanager
    async def room_for(self, count: int) -> AsyncIterator[None]:
        """One at a time, or calls side by side would each find room."""
        key = (self._connection.endpoint.team, self.settings.scope)
        async with _making.setdefault(key, asyncio.Lock()):
            if len(await self.all()) + count > (most := self.settings.max_sandboxes):
                hint = "Delete some with delete_sandbox."
                raise LimitError(f"you may have {most} sandboxes", hint)
            yield

    async def create(
        self, environment: str, on_step: Callable[[str], Awaitable[None]]
    ) -> AsyncSandbox:
        """Not by the SDK's create(), which would read this machine's archives and logins."""
        offered = self.settings.environments()
        if not (origin := offered.get(environment or next(iter(offered)))):
            hint = f"Choose from {', '.join(offered)}."
            raise InvalidArgumentError(f"there is no environment {environment[:80]!r}", hint)
        body = {**origin, **self.settings.for_a_create()}
        try:
            return await self._create(body)
        except SetupPendingError:
            async for event in self._connection.events("POST", "/v1/setup", body=body):
                if event["type"] == "progress":
                    await on_step(event["step"])
        return await self._create(body)

    async def _create(self, body: dict[str, object]) -> AsyncSandbox:
        async with self.room_for(1):
            info = await self._connection.call("POST", _SANDBOXES, body=body)
        return AsyncSandbox(self._connection, info)

    async def _snapshots_of(self, box: AsyncSandbox) -> list[AsyncSnapshot]:
        found = await self._connection.items(_SNAPSHOTS, sandbox=box.id)
        ours = (info for info in found if (info["name"] or "").startswith(f"{TAG}-"))
        return [AsyncSnapshot(self._connection, info) for info in ours]

    async def save(self, box: AsyncSandbox) -> AsyncSnapshot:
        if len(await self._snapshots_of(box)) >= MAX_SNAPSHOTS:
            hint = "Fork it, and delete this one."
            raise LimitError(f"a sandbox may have {MAX_SNAPSHOTS} snapshots", hint)
        return await box.snapshot(f"{TAG}-{secrets.token_hex(5)}")

    async def saved(self, box: AsyncSandbox, reference: str) -> str:
        """The id of a snapshot of this sandbox, or of one that it was forked from."""
        try:
            info = await self._connection.call("GET", f"{_SNAPSHOTS}/{segment(reference)}")
            while info["sandbox_id"] != box.id and box.parent_id:
                box = await self.find(box.parent_id)
            if info["sandbox_id"] == box.id:
                return str(info["id"])
        except (SnapshotNotFoundError, SandboxNotFoundError):
            pass
        hint = (
            "Give one that the tool `snapshot` returned for it, or for a parent that still exists."
        )
        raise SnapshotNotFoundError(f"the sandbox has no snapshot {reference[:80]!r}", hint)

    async def delete(self, box: AsyncSandbox) -> None:
        saved = await self._snapshots_of(box)
        await box.delete()
        for each in saved:
            await each.delete()


current: ContextVar[Workspace] = ContextVar("workspace")
"""Set for a whole server on stdio, and for each request over HTTP."""


async def sandbox_named(reference: str) -> AsyncSandbox:
    return await current.get().find(reference)
