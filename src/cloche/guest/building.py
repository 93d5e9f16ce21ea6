"""The requests of an image's build: what has changed since the last step, and a step's mounts."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import time
import zlib

from cloche.guest import packing
from cloche.guest.archive import IDENTITY
from cloche.guest.link import Stream
from cloche.guest.linux_unsafe import MS_BIND, mount, unmount
from cloche.guest.network import furnishing
from cloche.guest.packing import AGAIN, OPAQUE, UPPER, Entry
from cloche.guest.platform import Platform
from cloche.guest.small_files import read, write
from cloche.wire.layers import IN_MEMORY, KEPT_ATTRIBUTES, ON_DISK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message

_NEVER = {f".{path}" for path in (*IDENTITY, *furnishing.OWN)}
# A kernel's file times move in steps of up to this.
_TICK = 0.01
Stamp = tuple[tuple[int, ...], dict[str, bytes]]


def _checksum(name: str, root: int) -> int:
    fd, total = os.open(name, os.O_RDONLY, dir_fd=root), 0
    try:
        while piece := os.read(fd, 256 << 10):
            total = zlib.crc32(piece, total)
    finally:
        os.close(fd)
    return total


class Building:
    def __init__(self, platform: Platform) -> None:
        self._changes, self._trusts_times = platform.changes, platform.dates_every_change
        self._stamps: dict[str, Stamp] = {}
        self._identity = {path: os.fsdecode(read(path)) for path in IDENTITY}
        self._undo = contextlib.ExitStack()

    def _stamp(self, name: str, status: os.stat_result, root: int) -> Stamp:
        path, attributes = f"/proc/self/fd/{root}/{name}", {}
        if (is_file := stat.S_ISREG(status.st_mode)) or stat.S_ISDIR(status.st_mode):
            for key in os.listxattr(path):
                if key.startswith((OPAQUE, *KEPT_ATTRIBUTES)):
                    attributes[key] = os.getxattr(path, key)
        content = _checksum(name, root) if is_file and not self._trusts_times else 0
        facts = (status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size, content)
        return (*facts, status.st_nlink, status.st_mode, status.st_uid, status.st_gid), attributes

    def _stamp_of(self, path: str) -> Stamp | None:
        name, upper = f".{path}", self._changes.upper
        with contextlib.suppress(OSError):
            return self._stamp(name, os.lstat(name, dir_fd=upper), upper)
        return None

    def _survey(self) -> dict[str, Entry]:
        """Also takes new stamps."""
        entries = {
            entry[0]: entry
            for entry in packing.all_changes(self._changes)
            if entry[0] not in _NEVER and not f"{entry[0]}/".startswith(f".{ON_DISK}/")
        }
        self._stamps = {name: self._stamp(*entry[:3]) for name, entry in entries.items()}
        return entries

    def mark(self, stream: Stream, request: Message) -> Message:
        self._survey()
        time.sleep(_TICK)
        return {}

    def export_changes(self, stream: Stream, request: Message) -> Message:
        """Since the mark, which it moves. The lines that the agent put in a file are left out."""
        before, put_back, only_ours = self._stamps, dict(self._identity), set()
        for path, own in furnishing.without_ours().items():
            if self._stamp_of(path) != before.get(f".{path}") and os.path.isfile(path):
                put_back[path] = os.fsdecode(read(path))
                write(path, own)
                only_ours |= set() if own or not put_back[path] else {f".{path}"}
        now = self._survey()
        folders = {name for name, entry in now.items() if stat.S_ISDIR(entry[1].st_mode)}
        deleted = [n for n in before if n not in now and os.path.dirname(n) in folders]
        changed = [entry for entry in self._changed(before, now) if entry[0] not in only_ours]
        packing.pack_entries(stream, changed, deleted)
        for path, text in put_back.items():
            with contextlib.suppress(OSError):
                write(path, text)
            if path not in IDENTITY and (stamp := self._stamp_of(path)):
                self._stamps[f".{path}"] = stamp
        shutil.rmtree("/dev/shm", ignore_errors=True)
        time.sleep(_TICK)
        return {}

    def _changed(self, before: dict[str, Stamp], now: dict[str, Entry]) -> list[Entry]:
        """With the folders above each, and all that is in a folder that hides the image's anew."""
        wanted, replaced = set(), set()
        # A step's own mkdir of one of these would have changed nothing.
        ours = {f".{os.path.dirname(p)}" for p in (*furnishing.OWN, *furnishing.without_ours())}
        for name in now:
            old, new, above = before.get(name), self._stamps[name], os.path.dirname(name)
            if above in replaced or (OPAQUE in new[1] and not (old and OPAQUE in old[1])):
                replaced.add(name)
            if old != new or name in replaced or name in ours:
                while name and name not in wanted:
                    wanted.add(name)
                    name = os.path.dirname(name)
        found = []
        for name, status, root, form in now.values():
            is_again = form == UPPER and stat.S_ISDIR(status.st_mode) and name not in replaced
            found += [(name, status, root, AGAIN if is_again else form)] * (name in wanted)
        return found

    def mount(self, stream: Stream, request: Message) -> Message:
        """What is made for it to stand on goes again afterwards."""
        source, target = request["source"], os.path.realpath(request["target"])
        if not request["keep"]:
            self._undo.callback(shutil.rmtree if os.path.isdir(source) else os.unlink, source)
        missing, path = [], target
        while not os.path.exists(path):
            missing.append(path)
            path = os.path.dirname(path)
        for path in reversed(missing):
            is_folder = path != target or os.path.isdir(source)
            os.mkdir(path) if is_folder else write(path, "")
            self._undo.callback(_remove_if_unused, path)
        mount(source, target, flags=MS_BIND)
        self._undo.callback(unmount, target)
        return {}

    def unmount_all(self, stream: Stream, request: Message) -> Message:
        self._undo.close()
        for folder in (IN_MEMORY, ON_DISK):
            _remove_if_unused(folder)
        return {}


def _remove_if_unused(path: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(path) if os.path.isdir(path) else os.unlink(path)
