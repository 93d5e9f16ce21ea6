"""Builds' layers and cache mounts, by what each depends on. Any of it may go at any time."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from cloche.system.storage import flush
from cloche.system.threads import in_thread

_FORMAT = 1


def key_of(*facts: object) -> str:
    return hashlib.sha256(json.dumps([_FORMAT, *facts], sort_keys=True).encode()).hexdigest()


def stamp_of(layer: Path) -> list[int]:
    """A step that runs again may give other files, so what follows depends on this too."""
    status = layer.stat()
    return [status.st_size, status.st_mtime_ns]


class StepCache:
    """A build has hard links to its layers, so that none is taken from under it."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self.most_bytes = folder, most_bytes

    def fetch(self, key: str, target: Path) -> bool:
        try:
            os.link(self._folder / f"{key}.tar", target)
        except FileNotFoundError:
            return False
        os.utime(target, ns=(time.time_ns(), target.stat().st_mtime_ns))
        return True

    def keep(self, key: str, layer: Path) -> None:
        """Slow: for a thread."""
        flush(layer)
        self._folder.mkdir(exist_ok=True)
        os.link(layer, twin := layer.with_suffix(".kept"))
        twin.rename(self._folder / f"{key}.tar")

    def sizes(self) -> Counter[str]:
        """Bytes, by owner. Slow: for a thread."""
        found = Counter[str]()
        for path in self._folder.glob("*.tar"):
            with contextlib.suppress(FileNotFoundError):
                found[path.name.rpartition("-")[0]] += path.stat().st_size
        return found

    def trim(self, most_bytes: int, prefix: str = "") -> int:
        """The longest unused go first. Returns the bytes that went. Slow: for a thread."""
        found = []
        for path in self._folder.glob(f"{prefix}*"):
            with contextlib.suppress(FileNotFoundError):
                found.append(((status := path.stat()).st_atime, status.st_size, path))
        total = left = sum(size for _, size, _ in found)
        for _, size, path in sorted(found):
            if left > most_bytes:
                path.unlink(missing_ok=True)
                left -= size
        return total - left


@dataclass(frozen=True)
class Cached:
    """One owner's part, as one build sees it."""

    cache: StepCache
    owner: str
    is_read: bool

    def fetch(self, facts: object, target: Path) -> bool:
        return self.is_read and self.cache.fetch(f"{self.owner}-{key_of(facts)}", target)

    async def keep(self, facts: object, layer: Path) -> None:
        await in_thread(lambda: self.cache.keep(f"{self.owner}-{key_of(facts)}", layer))
