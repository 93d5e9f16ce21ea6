"""A sandbox's files with their owners and labels, and writes that keep a file's inode."""

from __future__ import annotations

from collections.abc import AsyncIterable, Mapping
from typing import Literal

from pydantic import BaseModel, Field

from cloche.errors import UnsupportedError
from cloche.host.channel import Channel
from cloche.host.files import SLOW_WORK, send
from cloche.host.replies import Count, FileEntry, GuestText, checked


class Referent(BaseModel):
    path: GuestText
    kind: Literal["file", "directory", "other"]
    mode: int = Field(ge=0, le=0o7777)


class DetailedEntry(FileEntry):
    """An agent from before these sends none of them."""

    owner: GuestText = ""
    group: GuestText = ""
    labels: dict[GuestText, GuestText] | None = None
    referent: Referent | None = None
    """Where a symbolic link leads in the end, if anywhere."""


class DetailedListing(BaseModel):
    entries: list[DetailedEntry]
    more: bool


class _Space(BaseModel):
    used: Count


class DetailedFiles:
    """Labels are the extended attributes whose names begin with `prefix`."""

    def __init__(self, channel: Channel, user: str | None, prefix: str = "user.") -> None:
        self._channel, self._common = channel, {"user": user, "details": prefix}

    async def entry(self, op: Literal["stat", "mkdir", "move"], **paths: str) -> DetailedEntry:
        reply = await self._channel.call(op, SLOW_WORK, **self._common, **paths)
        return checked(DetailedEntry, reply)

    async def list(self, path: str, after: str | None) -> DetailedListing:
        request = {"path": path, "after": after, "limit": 1000, **self._common}
        return checked(DetailedListing, await self._channel.call("list", SLOW_WORK, **request))

    async def write(
        self, path: str, data: AsyncIterable[bytes], labels: Mapping[str, str]
    ) -> DetailedEntry:
        request = {"path": path, "labels": dict(labels), "in_place": True, **self._common}
        written = checked(DetailedEntry, await send(self._channel, "write", data, **request))
        if labels and written.labels is None:
            message = "the file is written, but this sandbox's agent is too old to label it"
            raise UnsupportedError(message, "Stop the sandbox and resume it.")
        return written

    async def disk_used(self) -> int:
        return checked(_Space, await self._channel.call("space")).used
