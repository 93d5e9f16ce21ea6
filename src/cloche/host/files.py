"""A sandbox's files, by way of its agent. No path here is ever opened on the host."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator, AsyncIterable
from typing import Literal

from cloche.host.channel import Channel, Message, decoded
from cloche.host.replies import FileEntry, FileEvent, Listing, checked
from cloche.wire import frames

SLOW_WORK = 3600


class Files:
    """`user` owns what is made, and relative paths start at that user's home."""

    def __init__(self, channel: Channel, user: str | None) -> None:
        self._channel, self._user = channel, user

    def read(self, path: str, form: Literal["read", "pack"] = "read") -> AsyncGenerator[bytes]:
        """A file's bytes, or with "pack" a folder as a tar stream."""
        return receive(self._channel, form, path=path, user=self._user)

    async def write(
        self, path: str, data: AsyncIterable[bytes], mode: int | None, modified: float | None
    ) -> FileEntry:
        request = {"path": path, "user": self._user, "mode": mode, "modified": modified}
        return checked(FileEntry, await send(self._channel, "write", data, **request))

    async def unpack(self, path: str, archive: AsyncIterable[bytes]) -> FileEntry:
        reply = await send(self._channel, "unpack", archive, path=path, user=self._user)
        return checked(FileEntry, reply)

    async def list(self, path: str, after: str | None, limit: int) -> Listing:
        return checked(Listing, await self._call("list", path=path, after=after, limit=limit))

    async def stat(self, path: str, follow: bool) -> FileEntry:
        return checked(FileEntry, await self._call("stat", path=path, follow=follow))

    async def mkdir(self, path: str) -> FileEntry:
        return checked(FileEntry, await self._call("mkdir", path=path))

    async def move(self, path: str, to: str) -> FileEntry:
        return checked(FileEntry, await self._call("move", path=path, to=to))

    async def remove(self, path: str, recursive: bool) -> None:
        await self._call("remove", path=path, recursive=recursive)

    async def watch(self, path: str, recursive: bool) -> AsyncGenerator[FileEvent]:
        notes = receive(self._channel, "watch", path=path, user=self._user, recursive=recursive)
        async with contextlib.aclosing(notes):
            async for note in notes:
                yield checked(FileEvent, decoded(note))

    async def _call(self, op: str, **arguments: object) -> Message:
        return await self._channel.call(op, SLOW_WORK, user=self._user, **arguments)


async def receive(channel: Channel, op: str, **arguments: object) -> AsyncGenerator[bytes]:
    with contextlib.closing(channel.open(op, **arguments)) as stream:
        while frame := await stream.receive():
            yield frame[1]
        stream.outcome()


async def send(
    channel: Channel, op: str, data: AsyncIterable[bytes], **arguments: object
) -> Message:
    """Only the end mark commits, so a source that fails leaves the old file."""
    with contextlib.closing(channel.open(op, **arguments)) as stream:
        pieces, size = [], 0
        async for piece in data:
            pieces.append(piece)
            if (size := size + len(piece)) >= frames.CHUNK // 2:
                await stream.send(b"".join(pieces))
                pieces, size = [], 0
        await stream.send(b"".join(pieces))
        stream.end()
        return await stream.finish()
