"""Reports changes under a path, from inotify."""

from __future__ import annotations

import os
import struct

from cloche.guest import files
from cloche.guest.link import Stream
from cloche.guest.linux_unsafe import inotify_add, inotify_open
from cloche.guest.loop import READ, Loop
from cloche.guest.refusal import Refusal, outcome_of
from cloche.wire import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message

_KINDS = {0x2: "modified", 0x4: "modified", 0x40: "removed", 0x80: "created"}
_KINDS |= {0x100: "created", 0x200: "removed"}
_CAUSES = {0x4: "attributes", 0x40: "move", 0x80: "move"}
_MOVED_AWAY, _DELETE_SELF, _OVERFLOW, _IS_FOLDER = 0x40, 0x400, 0x4000, 0x40000000
_EVENT = struct.Struct("iIII")
_MAX_FOLDERS = 20_000


class Watch:
    def __init__(self, loop: Loop, stream: Stream, request: Message) -> None:
        self._loop, self._stream, self._recursive = loop, stream, request["recursive"]
        self._root = files.target(request)[1]
        self._paths: dict[int, str] = {}
        self._fd = inotify_open()
        try:
            self._add(self._root, announce=False)
        except Exception:
            os.close(self._fd)
            raise
        loop.watch(self._fd, READ, self._read)
        stream.on_change = self._release_if_closed
        self._report("ready", self._root)

    def _add(self, top: str, *, announce: bool) -> None:
        """`announce` reports what a new folder held before it could be watched."""
        pending = [top]
        while pending:
            if len(self._paths) >= _MAX_FOLDERS:
                raise Refusal("limit_reached", f"a watch covers {_MAX_FOLDERS} folders at most")
            path = pending.pop()
            try:
                self._paths[inotify_add(self._fd, path, sum(_KINDS) | _DELETE_SELF)] = path
                for entry in os.scandir(path) if self._recursive else ():
                    if announce:
                        self._report("created", entry.path)
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
            except NotADirectoryError:
                pass
            except FileNotFoundError:
                if path == self._root:
                    raise

    def _read(self) -> None:
        try:
            data, start = os.read(self._fd, 64 << 10), 0
            while start < len(data):
                watch, mask, _, length = _EVENT.unpack_from(data, start)
                start += _EVENT.size + length
                self._handle(watch, mask, os.fsdecode(data[start - length : start].rstrip(b"\0")))
        except BlockingIOError:
            pass
        except (Refusal, OSError) as error:
            self._stream.close(outcome_of(error))
        self._release_if_closed()

    def _handle(self, watch: int, mask: int, name: str) -> None:
        if mask & _OVERFLOW:
            raise Refusal("limit_reached", "changes came faster than they could be reported")
        if watch not in self._paths:
            return
        path = os.path.join(self._paths[watch], name) if name else self._paths[watch]
        if mask & _DELETE_SELF:
            if self._paths.pop(watch) == self._root:
                self._report("removed", path)
                self._stream.close({})
        elif kind := _KINDS.get(mask & ~_IS_FOLDER):
            self._report(kind, path, _CAUSES.get(mask & ~_IS_FOLDER))
            # Watches go along with a folder. One that is still in the tree is added again.
            if mask == _MOVED_AWAY | _IS_FOLDER:
                below = [key for key, it in self._paths.items() if f"{it}/".startswith(f"{path}/")]
                for each in below:
                    del self._paths[each]
            is_folder = os.path.isdir(path) and not os.path.islink(path)
            if kind == "created" and self._recursive and is_folder:
                self._add(path, announce=True)

    def _report(self, kind: str, path: str, cause: str | None = None) -> None:
        note = frames.pack({"kind": kind, "path": path, "cause": cause})
        if not self._stream.try_send(note, frames.NOTE):
            raise Refusal("limit_reached", "changes came faster than they were read")

    def _release_if_closed(self) -> None:
        if self._stream.closed and self._fd >= 0:
            self._loop.close(self._fd)
            self._fd = -1
