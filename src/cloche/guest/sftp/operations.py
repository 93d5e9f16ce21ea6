"""What each SFTP request does. An answer is a packet's type and its fields."""

from __future__ import annotations

import errno
import itertools
import os

from cloche.guest import accounts
from cloche.guest.sftp import packets
from cloche.guest.sftp.packets import Attributes, Fields, number, string

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    Answer = tuple[int, bytes] | None
    """None is success."""
    Operation = Callable[[Fields], Answer]

MAX_DATA, MAX_HANDLES = 255 << 10, 1024
MAX_PACKET = MAX_DATA + 1024
_HANDLE, _DATA, _NAME, _ATTRS, _EXTENDED_REPLY = 102, 103, 104, 105, 201
_ACCESS = {1: os.O_RDONLY, 2: os.O_WRONLY, 3: os.O_RDWR}
_OPEN_FLAGS = {4: os.O_APPEND, 8: os.O_CREAT, 16: os.O_TRUNC, 32: os.O_EXCL}
_NAMES_AT_A_TIME = 100


class Operations:
    def __init__(self) -> None:
        self._open: dict[bytes, tuple[int, Iterator[bytes]]] = {}
        self._handles = itertools.count()
        self._users, self._groups = accounts.names("/etc/passwd"), accounts.names("/etc/group")
        self.by_type: dict[int, Operation] = {
            3: self._open_file,
            4: self._close,
            5: self._read,
            6: self._write,
            7: lambda it: (_ATTRS, packets.attributes(os.lstat(it.path()))),
            8: lambda it: (_ATTRS, packets.attributes(os.fstat(self._fd(it)))),
            9: lambda it: _change(it.path(), it.attributes()),
            10: lambda it: _change(self._fd(it), it.attributes()),
            11: self._open_folder,
            12: self._read_folder,
            13: lambda it: os.unlink(it.path()),
            14: lambda it: os.mkdir(it.path(), _mode(it.attributes(), 0o777)),
            15: lambda it: os.rmdir(it.path()),
            16: lambda it: _one_name(os.path.realpath(it.path())),
            17: lambda it: (_ATTRS, packets.attributes(os.stat(it.path()))),
            18: _rename,
            19: lambda it: _one_name(os.readlink(it.path())),
            # The target comes first: the draft says otherwise, but clients follow OpenSSH.
            20: lambda it: os.symlink(it.string(), it.path()),
        }
        self.extensions: dict[bytes, tuple[bytes, Operation]] = {
            b"posix-rename@openssh.com": (b"1", lambda it: os.rename(it.path(), it.path())),
            b"hardlink@openssh.com": (b"1", lambda it: os.link(it.path(), it.path())),
            b"fsync@openssh.com": (b"1", lambda it: os.fsync(self._fd(it))),
            b"statvfs@openssh.com": (b"2", lambda it: _describe_disk(it.path())),
            b"fstatvfs@openssh.com": (b"2", lambda it: _describe_disk(self._fd(it))),
            b"expand-path@openssh.com": (b"1", _expand),
            b"limits@openssh.com": (b"1", _limits),
        }

    def _find(self, handle: bytes) -> tuple[int, Iterator[bytes]]:
        if handle not in self._open:
            raise OSError(errno.EINVAL, "No such handle")
        return self._open[handle]

    def _fd(self, fields: Fields) -> int:
        return self._find(fields.string())[0]

    def _keep(self, fd: int, names: Iterator[bytes]) -> Answer:
        if len(self._open) >= MAX_HANDLES:
            os.close(fd)
            raise OSError(errno.EMFILE, f"Over {MAX_HANDLES} files are open")
        self._open[handle := b"%d" % next(self._handles)] = fd, names
        return _HANDLE, string(handle)

    def _open_file(self, fields: Fields) -> Answer:
        path, asked, mode = fields.path(), fields.number(), _mode(fields.attributes(), 0o666)
        flags = sum(flag for bit, flag in _OPEN_FLAGS.items() if asked & bit)
        return self._keep(os.open(path, _ACCESS.get(asked & 3, 0) | flags, mode), iter(()))

    def _close(self, fields: Fields) -> None:
        fd = self._find(handle := fields.string())[0]
        del self._open[handle]
        os.close(fd)

    def _read(self, fields: Fields) -> Answer:
        fd, offset, count = self._fd(fields), fields.number(8), fields.number()
        if not (data := os.pread(fd, min(count, MAX_DATA), offset)) and count:
            raise EOFError
        return _DATA, string(data)

    def _write(self, fields: Fields) -> None:
        fd, offset, rest = self._fd(fields), fields.number(8), memoryview(fields.string())
        while rest:
            count = os.pwrite(fd, rest, offset)
            offset, rest = offset + count, rest[count:]

    def _open_folder(self, fields: Fields) -> Answer:
        names = [b".", b"..", *os.listdir(path := fields.path())]
        return self._keep(fd := os.open(path, os.O_DIRECTORY), self._entries(fd, names))

    def _entries(self, fd: int, names: list[bytes]) -> Iterator[bytes]:
        for name in names:
            try:
                status = os.lstat(name, dir_fd=fd)
            except OSError:
                continue
            owner = self._users.get(status.st_uid) or str(status.st_uid)
            group = self._groups.get(status.st_gid) or str(status.st_gid)
            line = packets.long_name(name, status, owner, group)
            yield string(name) + string(line) + packets.attributes(status)

    def _read_folder(self, fields: Fields) -> Answer:
        if not (some := list(itertools.islice(self._find(fields.string())[1], _NAMES_AT_A_TIME))):
            raise EOFError
        return _NAME, number(len(some)) + b"".join(some)


def _mode(given: Attributes, usual: int) -> int:
    return usual if given.mode is None else given.mode


def _one_name(name: bytes) -> Answer:
    return _NAME, number(1) + string(name) * 2 + packets.NO_ATTRIBUTES


def _change(file: bytes | int, given: Attributes) -> None:
    if given.size is not None:
        os.truncate(file, given.size)
    if given.owner:
        os.chown(file, *given.owner)
    if given.mode is not None:
        os.chmod(file, given.mode)
    if given.times:
        os.utime(file, given.times)


def _rename(fields: Fields) -> None:
    source, target = fields.path(), fields.path()
    if os.path.lexists(target):
        raise OSError(errno.EEXIST, os.strerror(errno.EEXIST))
    os.rename(source, target)


def _expand(fields: Fields) -> Answer:
    first, slash, rest = (path := fields.path()).partition(b"/")
    if first.startswith(b"~"):
        home = accounts.find(os.fsdecode(first[1:])).home if first[1:] else os.environ["HOME"]
        path = os.fsencode(home) + slash + rest
    return _one_name(os.path.realpath(path))


def _describe_disk(file: bytes | int) -> Answer:
    it = os.statvfs(file)
    values = (*it[:8], it.f_fsid, it.f_flag & (os.ST_RDONLY | os.ST_NOSUID), it.f_namemax)
    return _EXTENDED_REPLY, b"".join(number(each % 2**64, 8) for each in values)


def _limits(fields: Fields) -> Answer:
    values = (MAX_PACKET, MAX_DATA, MAX_DATA, MAX_HANDLES)
    return _EXTENDED_REPLY, b"".join(number(each, 8) for each in values)
