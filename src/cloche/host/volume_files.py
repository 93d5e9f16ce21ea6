"""A volume's files, by way of a sandbox that has it. Paths are the volume's own."""

from __future__ import annotations

import posixpath
from collections.abc import AsyncGenerator, AsyncIterable
from typing import Literal

from pydantic import BaseModel, Field

from cloche.host.channel import Channel
from cloche.host.files import SLOW_WORK, receive, send
from cloche.host.replies import Count, FileEntry, checked


class OwnedEntry(FileEntry):
    uid: Count = 0
    gid: Count = 0
    accessed: float = Field(0, allow_inf_nan=False)
    changed: float = Field(0, allow_inf_nan=False)


class _Listing(BaseModel):
    entries: list[OwnedEntry]
    more: bool


def plain(path: str) -> str:
    return "/" + posixpath.normpath(f"/{path}").lstrip("/")


class VolumeFiles:
    """`rights` are any of `uid`, `gid` and `mode`. No link is followed out of `top`."""

    def __init__(self, channel: Channel, top: str) -> None:
        self._channel, self._top = channel, top

    def _request(self, act: str, path: str, **more: object) -> dict[str, object]:
        return {"act": act, "top": self._top, "path": plain(path), **more}

    async def _call(self, act: str, path: str, **more: object) -> dict[str, object]:
        return await self._channel.call("confined", SLOW_WORK, **self._request(act, path, **more))

    def read(self, path: str) -> AsyncGenerator[bytes]:
        return receive(self._channel, "confined", **self._request("read", path))

    async def write(self, path: str, data: AsyncIterable[bytes], **rights: object) -> OwnedEntry:
        request = self._request("write", path, **rights)
        return _at(
            path, checked(OwnedEntry, await send(self._channel, "confined", data, **request))
        )

    async def entry(
        self, act: Literal["stat", "mkdir", "change"], path: str, **rights: object
    ) -> OwnedEntry:
        return _at(path, checked(OwnedEntry, await self._call(act, path, **rights)))

    async def list(self, path: str) -> AsyncGenerator[OwnedEntry]:
        after, more = None, True
        while more:
            page = checked(_Listing, await self._call("list", path, after=after, limit=1000))
            for each in page.entries:
                after = each.name
                yield _at(f"{path}/{each.name}", each)
            more = page.more and bool(page.entries)

    async def remove(self, path: str) -> None:
        await self._call("remove", path)


def _at(path: str, entry: OwnedEntry) -> OwnedEntry:
    name = posixpath.basename(path := plain(path))
    return entry.model_copy(update={"path": path, "name": name or "/"})
