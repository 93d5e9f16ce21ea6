"""What only some requests want of a file: its owners' names, its labels, a write in place."""

from __future__ import annotations

import os
import stat

from cloche.guest import accounts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from cloche.guest.link import Message

_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "directory"}
_MOST_HELD, _MOST_LABELLED = 8 << 20, 16 << 10


class Details:
    """Labels are the extended attributes whose names begin with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._users, self._groups = accounts.names("/etc/passwd"), accounts.names("/etc/group")

    def of(self, path: str, status: os.stat_result) -> Message:
        found: Message = {
            "owner": self._users.get(status.st_uid, str(status.st_uid)),
            "group": self._groups.get(status.st_gid, str(status.st_gid)),
            "labels": {},
        }
        try:
            if stat.S_ISLNK(status.st_mode):
                mode = os.stat(path).st_mode
                kind, end = _KINDS.get(stat.S_IFMT(mode), "other"), os.path.realpath(path)
                found["referent"] = {"path": end, "kind": kind, "mode": stat.S_IMODE(mode)}
            room = _MOST_LABELLED
            for name in self._names(path):
                value = os.getxattr(path, name)
                if (room := room - len(name) - len(value)) >= 0 and len(value) <= 4096:
                    found["labels"][name[len(self._prefix) :]] = value.decode(errors="replace")
        except OSError:
            pass
        return found

    def _names(self, path: str) -> list[str]:
        try:
            return [each for each in os.listxattr(path) if each.startswith(self._prefix)]
        except OSError:
            return []

    def label(self, path: str, labels: dict[str, str]) -> None:
        """In place of those that it has."""
        for name in self._names(path):
            os.removexattr(path, name)
        for name, value in labels.items():
            os.setxattr(path, self._prefix + name, value.encode())


def write_in_place(
    path: str,
    take: Callable[[], bytes],
    owner: tuple[int, int],
    replace: Callable[[Callable[[], bytes]], None],
) -> None:
    """Links and readers keep the file. An old one is touched only once all has come, so more than
    can be held in memory goes to `replace` after all.
    """
    held: list[bytes] = []

    def the_rest() -> bytes:
        return held.pop(0) if held else take()

    if is_new := not os.path.exists(path):
        fd, source = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), take
    else:
        size = 0
        while piece := take():
            held.append(piece)
            if (size := size + len(piece)) > _MOST_HELD:
                return replace(the_rest)
        held.append(b"")
        fd, source = os.open(path, os.O_WRONLY | os.O_TRUNC | os.O_NONBLOCK), the_rest
    try:
        if is_new:
            os.fchown(fd, *owner)
        while piece := source():
            while piece:
                piece = piece[os.write(fd, piece) :]
    except BaseException:
        if is_new:
            os.unlink(path)
        raise
    finally:
        os.close(fd)
    return None
