"""One command as the host knows it: a record, its output, and those who read that."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from cloche.host.output import Cursor, OutputLog
from cloche.system.storage import Record, dump_record, write_file


class ProcessInfo(BaseModel):
    id: str
    cmd: str | list[str]
    pty: bool
    pid: int | None = Field(None, description="Inside the sandbox.")
    state: Literal["running", "ended", "lost"] = Field(
        "running", description="`lost`: the sandbox ended first, so there is no exit code."
    )
    exit_code: int | None = Field(None, description="128 + the signal's number, after a signal.")
    signal: int | None = None
    end_reason: str | None = None
    started: float = Field(description="Seconds since 1970.")
    ended: float | None = None
    output_bytes: int = 0


class Service(BaseModel):
    """What it takes to start one of the agent's own programs again: see services.py."""

    kind: Literal["code", "agent", "desktop"]
    name: str
    variant: str = Field(description="A language, or a coding agent's name.")
    cwd: str | None = None
    env: dict[str, str] = {}
    user: str | None = None
    settings: dict[str, Any] = {}


class ProcessRecord(Record):
    info: ProcessInfo
    service: Service | None = None
    notes: dict[str, Any] = Field({})


@dataclass(frozen=True)
class Chunk:
    stream: Literal["stdout", "stderr"]
    data: bytes
    offset: int


@dataclass(frozen=True)
class Cut:
    offset: int
    size: int


class Process:
    def __init__(self, folder: Path, info: ProcessInfo, service: Service | None = None) -> None:
        self._folder, self._info, self.service = folder, info, service
        self.id = info.id
        self.notes: dict[str, Any] = {}
        """A front door's own, under its name. They are saved with the record."""
        self.log = OutputLog(folder, info.id)
        self.given_input = folder / f"{info.id}.stdin"
        self.acknowledged = asyncio.Event()
        self.finished = asyncio.Event()
        self.writing = asyncio.Lock()
        self.refusal: Exception | None = None
        self._cursors: dict[int, Cursor] = {}
        self._grew = asyncio.Event()
        self._was_read = asyncio.Event()

    def info(self) -> ProcessInfo:
        self._info.output_bytes = self.log.end
        return self._info

    def save(self, folder: Path | None = None) -> None:
        text = dump_record(ProcessRecord(info=self.info(), service=self.service, notes=self.notes))
        write_file((folder or self._folder) / f"{self.id}.json", text, durable=False)

    def finish(self, *, save: bool = True) -> bool:
        """Returns whether the end is on disk. If not, the agent keeps it for the next server."""
        self._info.ended = time.time()
        self.log.seal()
        self.acknowledged.set()
        self.finished.set()
        self.announce()
        try:
            if save:
                self.save()
        except OSError:
            return False
        return save

    def erase(self) -> None:
        while self.log.drop_oldest(self.log.end):
            pass
        self.given_input.unlink(missing_ok=True)
        (self._folder / f"{self.id}.json").unlink(missing_ok=True)

    def announce(self) -> None:
        """Wake the readers: there is more output, or there will be none."""
        self._grew.set()
        self._grew.clear()

    def needed_from(self) -> int:
        return min((cursor.offset for cursor in self._cursors.values()), default=self.log.end)

    async def keep_within(self, limit: int, patience: float) -> bool:
        """Drop old output, but wait for a reader rather than cut what it has yet to see."""
        while self.log.size > limit:
            if not self.log.drop_oldest(self.needed_from()):
                self._was_read.clear()
                try:
                    await asyncio.wait_for(self._was_read.wait(), patience)
                except asyncio.TimeoutError:
                    return False
        return True

    async def read(
        self, offset: int, follow: bool, *, is_waited_for: bool = True
    ) -> AsyncGenerator[list[Chunk | Cut]]:
        """A reader that is not waited for misses output if it falls too far behind."""
        cursor, last = Cursor(offset), self.log.end
        if is_waited_for:
            self._cursors[id(cursor)] = cursor
        try:
            while True:
                while cursor.offset < (self.log.end if follow else last):
                    yield self._next_batch(cursor)
                    self._was_read.set()
                    await asyncio.sleep(0)
                if not follow or self.finished.is_set():
                    return
                await self._grew.wait()
        finally:
            self._cursors.pop(id(cursor), None)
            self._was_read.set()

    def _next_batch(self, cursor: Cursor) -> list[Chunk | Cut]:
        start = cursor.offset
        batch: list[Chunk | Cut] = []
        for stream, run in itertools.groupby(self.log.read(cursor), key=lambda piece: piece[0]):
            data = b"".join(data for _, data in run)
            batch.append(Chunk("stderr" if stream == 2 else "stdout", data, start))
            start += len(data)
        return batch or [Cut(start, cursor.offset - start)]

    async def wait_for_news(self, patience: float) -> None:
        """Until it has written something, or ended."""
        with contextlib.suppress(asyncio.TimeoutError):
            if not (self.log.end or self.finished.is_set()):
                await asyncio.wait_for(self._grew.wait(), patience)

    async def wait(self, patience: float) -> None:
        with contextlib.suppress(asyncio.TimeoutError):
            if patience:
                await asyncio.wait_for(self.finished.wait(), patience)
