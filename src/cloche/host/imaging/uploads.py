"""Archives that clients have sent, until a build or an import takes them."""

from __future__ import annotations

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterable, AsyncIterator
from pathlib import Path

from cloche.errors import LimitError, NotFoundError
from cloche.images.files.unpacking import Allowance
from cloche.system.storage import remove_tree
from cloche.system.tasks import Tasks

KEPT_SECONDS, MAX_WAITING = 3600, 256
_BATCH = 1 << 20


async def save(pieces: AsyncIterable[bytes], path: Path, allowance: Allowance) -> None:
    batch = bytearray()
    with path.open("wb") as file:
        async for piece in pieces:
            batch += piece
            if len(batch) >= _BATCH:
                allowance.check(file.tell() + len(batch))
                allowance.leave_room(len(batch))
                await asyncio.to_thread(file.write, batch)
                batch = bytearray()
        file.write(batch)


class Uploads:
    """`owner` is whatever tells one team from another."""

    def __init__(self, scratch: Path, most_bytes: int) -> None:
        self._scratch, self._most_bytes = scratch, most_bytes
        self._waiting: dict[tuple[str, str], asyncio.Task[None]] = {}
        self.tasks = Tasks()

    async def receive(self, owner: str, pieces: AsyncIterable[bytes]) -> str:
        if sum(each == owner for each, _ in self._waiting) >= MAX_WAITING:
            raise LimitError(f"{MAX_WAITING} uploads are waiting to be used", "Use them, or wait.")
        (folder := self._scratch / (key := f"up{secrets.token_hex(16)}")).mkdir(parents=True)
        try:
            await save(pieces, folder / "upload", Allowance(folder, self._most_bytes))
        except BaseException:
            await asyncio.shield(remove_tree(folder))
            raise
        self._waiting[owner, key] = self.tasks.spawn(self._expire(owner, key))
        return key

    def folders(self) -> list[tuple[str, Path]]:
        """Of those that wait, with their owners."""
        return [(owner, self._scratch / key) for owner, key in self._waiting]

    async def _expire(self, owner: str, key: str) -> None:
        await asyncio.sleep(KEPT_SECONDS)
        del self._waiting[owner, key]
        await remove_tree(self._scratch / key)

    @contextlib.asynccontextmanager
    async def taken(self, owner: str, key: str) -> AsyncIterator[Path]:
        if not (expiry := self._waiting.pop((owner, key), None)):
            hint = "Upload it again: each serves once, within an hour, and until a restart."
            raise NotFoundError(f"there is no upload {key!r}", hint)
        expiry.cancel()
        try:
            yield self._scratch / key / "upload"
        finally:
            await asyncio.shield(remove_tree(self._scratch / key))
