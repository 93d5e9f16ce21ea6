"""A sandbox's network log: a line of JSON when something is judged, and another when it ends.

It is in two files, and the older is dropped when the newer is full.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from cloche.network.policy.hosts import Target
from cloche.network.policy.judge import Verdict

_FILE_BYTES = 4 << 20
_WHOLE = re.compile(rb'\{"id":(\d+),.*\}$')
_FILES = ("network.1.log.old", "network.1.log")
"""The number is the format's."""


class Entry(BaseModel):
    id: int
    time: float = Field(description="Seconds since 1970.")
    protocol: str = Field(description="tcp, udp, icmp, dns, or http for a request that was read.")
    host: str
    port: int | None = None
    address: str | None = Field(None, description="The one that the gateway connected to.")
    method: str | None = None
    path: str | None = Field(None, description="Without its query.")
    status: int | None = None
    verdict: Literal["allowed", "denied"] = "denied"
    rule: str | None = None
    reason: str = ""
    error: str | None = Field(None, description="Why what was allowed failed, or was cut.")
    secrets: list[str] = Field([], description="The names of those that were put in.")
    sent: int = Field(0, description="Bytes from the sandbox. For a request, those of its body.")
    received: int = 0
    open: bool = False

    def judged(self, verdict: Verdict) -> None:
        self.verdict, self.reason = "allowed" if verdict.allowed else "denied", verdict.reason
        self.rule = verdict.rule.label if verdict.rule else None


class Logbook:
    def __init__(self, folder: Path) -> None:
        self._old, self._new = (folder / name for name in _FILES)
        self._fd: int | None = None
        self._size = self._last_id = 0
        self._open: dict[int, tuple[Entry, Callable[[], tuple[int, int]]]] = {}

    def new(self, protocol: str, host: object, port: int | None) -> Entry:
        """Ids are microseconds, so that they go on rising after a restart."""
        self._last_id = max(self._last_id + 1, time.time_ns() // 1000)
        return Entry(
            id=self._last_id, time=time.time(), protocol=protocol, host=str(host), port=port or None
        )

    def about(self, target: Target) -> Entry:
        return self.new(target.protocol, target.host, target.port)

    @contextlib.contextmanager
    def following(self, entry: Entry, counts: Callable[[], tuple[int, int]]) -> Iterator[None]:
        self._open[entry.id] = (entry, counts)
        self.write(entry)
        try:
            yield
        finally:
            del self._open[entry.id]
            entry.sent, entry.received = counts()
            self.write(entry)

    def write(self, entry: Entry) -> None:
        """What a full disk can't take is left out."""
        with contextlib.suppress(OSError):
            if self._size > _FILE_BYTES:
                self.close()
                self._new.replace(self._old)
            if self._fd is None:
                self._fd = os.open(self._new, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
                self._size = os.fstat(self._fd).st_size
            line = entry.model_dump_json(exclude_defaults=True)
            self._size += os.write(self._fd, f"\n{line}".encode())

    async def entries(self, after: int = 0, most: int | None = None) -> list[Entry]:
        """The oldest first."""
        live = {}
        for entry, counts in self._open.values():
            entry.sent, entry.received = counts()
            live[entry.id] = entry.model_copy(update={"open": True})
        with contextlib.ExitStack() as stack:
            files = [
                stack.enter_context(p.open("rb")) for p in (self._old, self._new) if p.exists()
            ]
            lines = (line for file in files for line in file)
            found = await asyncio.to_thread(_parse, lines, after, most)
        return [entry for key, entry in sorted((found | live).items()) if key > after][:most]

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd, self._size = None, 0


def _parse(lines: Iterator[bytes], after: int, most: int | None) -> dict[int, Entry]:
    """An entry's last line counts. One that a full disk cut short is skipped."""
    latest = {int(found[1]): line for line in lines if (found := _WHOLE.match(line))}
    entries = {}
    for key in sorted(key for key in latest if key > after)[:most]:
        with contextlib.suppress(ValueError):
            entries[key] = Entry.model_validate_json(latest[key])
    return entries
