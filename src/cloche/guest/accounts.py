"""Users and groups, read from the image's own files: its NSS modules can't be loaded here."""

from __future__ import annotations

import os
import time

from cloche.guest import image
from cloche.guest.network.furnishing import TRUST_VARIABLES
from cloche.guest.refusal import Refusal
from cloche.guest.small_files import read

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_MOST_KEPT, _TICK = 64 << 10, 0.05
_kept: dict[str, tuple[object, list[list[str]]]] = {}


class Account:
    def __init__(self, name: str, uid: int, gid: int, home: str, shell: str) -> None:
        self.name, self.uid, self.gid, self.home, self.shell = name, uid, gid, home, shell

    def groups(self) -> dict[int, str]:
        found = {self.gid: ""}
        for name, _, gid, members in _rows("/etc/group", 4):
            if gid.isdigit() and (self.name in members.split(",") or int(gid) == self.gid):
                found[int(gid)] = name
        return found

    def environment(self) -> dict[str, str]:
        return {
            "PATH": f"{self.home}/.local/bin:{SYSTEM_PATH}" if self.uid else SYSTEM_PATH,
            "HOME": self.home,
            "USER": self.name,
            "LOGNAME": self.name,
            "SHELL": self.shell,
            "LANG": "C.UTF-8",
            **TRUST_VARIABLES,
            **image.ENV,
        }

    def start(self) -> str:
        """Where commands run, unless they are told."""
        return next(filter(os.path.isdir, (image.WORKDIR, self.home)), "/")

    def resolve(self, path: str) -> str:
        """A relative path starts at the image's WORKDIR, or else at home, as a tilde does."""
        if path == "~" or path.startswith("~/"):
            return self.home + path[1:]
        return path if path[:1] == "/" else f"{(image.WORKDIR or self.home).rstrip('/')}/{path}"


def find(user: str | None) -> Account:
    """USER or USER:GROUP, by name or number. Root and numbers need no entry in /etc/passwd."""
    name, _, group = (user or image.USER).partition(":")
    account = _user(name or "root")
    if group:
        named = (gid for each, _, gid, _ in _rows("/etc/group", 4) if each == group)
        if not _is_id(gid := next(named, "0" if group == "root" else group)):
            raise Refusal("invalid_argument", f"the sandbox has no group {group!r}")
        account.gid = int(gid)
    return account


def names(path: str) -> dict[int, str]:
    """Of the users or the groups in that file, by number."""
    rows = _rows(path, 7 if path.endswith("passwd") else 4)
    return {int(row[2]): row[0] for row in reversed(rows) if _is_id(row[2])}


def _is_id(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 11 and int(text) < 2**32 - 1


def _user(wanted: str) -> Account:
    for name, _, uid, gid, _, home, shell in _rows("/etc/passwd", 7):
        if wanted in (name, uid) and uid.isdigit() and gid.isdigit():
            return Account(name, int(uid), int(gid), home or "/", shell or "/bin/sh")
    if wanted in ("root", "0"):
        return Account("root", 0, 0, "/", "/bin/sh")
    if _is_id(wanted):
        return Account(wanted, int(wanted), 0, "/", "/bin/sh")
    raise Refusal("invalid_argument", f"the sandbox has no user {wanted!r}")


def _rows(path: str, width: int) -> list[list[str]]:
    """Each command needs two of these files, and to read one takes six system calls."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    mark = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if (kept := _kept.get(path)) and kept[0] == mark:
        return kept[1]
    lines = os.fsdecode(read(path)).splitlines()
    rows = [row for line in lines if len(row := line.split(":")) == width]
    # A change within the same tick of the file system's clock would leave the mark as it is.
    if rows and status.st_size < _MOST_KEPT and time.time() - status.st_ctime > _TICK:
        _kept[path] = mark, rows
    return rows
