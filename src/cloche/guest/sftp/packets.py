"""SFTP's fields, as in draft-ietf-secsh-filexfer-02."""

from __future__ import annotations

import os
import stat
import struct
import time

_SIZE, _OWNER, _MODE, _TIMES, _EXTENDED = 1, 2, 4, 8, 1 << 31
_UINT32 = 0xFFFFFFFF
NO_ATTRIBUTES = bytes(4)


class Malformed(Exception):
    pass


class Attributes:
    size: int | None = None
    owner: tuple[int, int] | None = None
    mode: int | None = None
    times: tuple[int, int] | None = None


class Fields:
    """Takes a packet apart."""

    def __init__(self, packet: bytes) -> None:
        self._packet, self._place = packet, 0

    def _take(self, count: int) -> bytes:
        start, self._place = self._place, self._place + count
        if self._place > len(self._packet):
            raise Malformed
        return self._packet[start : self._place]

    def number(self, width: int = 4) -> int:
        return int.from_bytes(self._take(width), "big")

    def string(self) -> bytes:
        return self._take(self.number())

    def path(self) -> bytes:
        return self.string() or b"."

    def attributes(self) -> Attributes:
        flags, found = self.number(), Attributes()
        if flags & _SIZE:
            found.size = self.number(8)
        if flags & _OWNER:
            found.owner = self.number(), self.number()
        if flags & _MODE:
            found.mode = self.number() & 0o7777
        if flags & _TIMES:
            found.times = self.number(), self.number()
        for _ in range(2 * self.number() if flags & _EXTENDED else 0):
            self.string()
        return found


def number(value: int, width: int = 4) -> bytes:
    return value.to_bytes(width, "big")


def string(data: bytes) -> bytes:
    return number(len(data)) + data


def attributes(status: os.stat_result) -> bytes:
    times = (min(max(int(each), 0), _UINT32) for each in (status.st_atime, status.st_mtime))
    own = (status.st_size, status.st_uid, status.st_gid, status.st_mode, *times)
    return struct.pack("!IQIIIII", _SIZE | _OWNER | _MODE | _TIMES, *own)


def long_name(name: bytes, status: os.stat_result, owner: str, group: str) -> bytes:
    """A line of `ls -l`, which clients show as it is."""
    modified = min(max(status.st_mtime, 0), _UINT32)
    shape = "%b %e %H:%M" if 0 <= time.time() - modified < 182 * 86400 else "%b %e  %Y"
    start = f"{stat.filemode(status.st_mode)} {status.st_nlink:>4} {owner:<8} {group:<8}"
    when = time.strftime(shape, time.gmtime(modified))
    return os.fsencode(f"{start} {status.st_size:>8} {when} ") + name
