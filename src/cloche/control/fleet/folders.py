"""A folder as files for a bucket: each large one by itself, and all the rest in one archive."""

from __future__ import annotations

import contextlib
import os
import stat
import tarfile
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from cloche.system.checksums import checksum, remembered

_LARGE, _MOST_KNOWN = 64 << 10, 200_000
_CHANGED_IN_PLACE = ("processes/", "network.")


class Entry(NamedTuple):
    """The archive has no `path`."""

    path: str
    mode: int
    checksum: str
    object_id: str = ""


def _paths(folder: Path, only: Collection[str] | None) -> Iterator[Path]:
    for top in sorted(folder.iterdir()):
        if only is None or top.name in only:
            yield from (top, *sorted(top.rglob("*"))) if top.is_dir() else [top]


def list_folder(
    folder: Path, only: Collection[str] | None, archive: Path
) -> tuple[list[Entry], int]:
    """With the bytes that it takes. Slow: for a thread."""
    entries, size = [], 0
    with tarfile.open(archive, "w") as small:
        for path in _paths(folder, only):
            status, name = path.lstat(), str(path.relative_to(folder))
            size += min(status.st_size, status.st_blocks * 512)
            if stat.S_ISREG(status.st_mode) and status.st_size >= _LARGE:
                entries.append(Entry(name, stat.S_IMODE(status.st_mode), remembered(path)))
            else:
                # Or two names of one file would become a link, and one may be changed in place.
                small.inodes.clear()  # type: ignore[attr-defined]
                small.add(path, name, recursive=False)
    return [Entry("", stat.S_IMODE(folder.stat().st_mode), checksum(archive)), *entries], size


def unpack(archive: Path, mode: int, folder: Path) -> None:
    with tarfile.open(archive) as small:
        small.extractall(folder, filter="tar")
    folder.chmod(mode)


class Copies:
    """Where this host has files, by their checksums. Any may have gone."""

    def __init__(self) -> None:
        self._paths = defaultdict[str, deque[Path]](lambda: deque(maxlen=3))

    def learn(self, entries: list[Entry], folder: Path) -> None:
        if len(self._paths) > _MOST_KNOWN:
            self._paths.clear()
        for each in filter(_is_constant, entries):
            self._paths[each.checksum].appendleft(folder / each.path)

    def link(self, entry: Entry, target: Path) -> bool:
        """Returns whether there was one. Slow: for a thread."""
        for path in list(self._paths.get(entry.checksum, ())) if _is_constant(entry) else ():
            with contextlib.suppress(OSError):
                if remembered(path, entry.checksum) == entry.checksum:
                    os.link(path, target)
                    return True
        return False


def _is_constant(entry: Entry) -> bool:
    return bool(entry.path) and not entry.path.startswith(_CHANGED_IN_PLACE)
