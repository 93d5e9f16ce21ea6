"""The requests that concern single files. Each runs in a thread, with root's rights."""

from __future__ import annotations

import errno
import os
import stat

from cloche.guest import accounts
from cloche.guest.accounts import Account
from cloche.guest.link import Stream
from cloche.guest.refusal import Refusal
from cloche.wire import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from cloche.guest.details import Details
    from cloche.guest.link import Message

_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}
_HOLE = bytes(4096)


def target(request: Message, key: str = "path") -> tuple[Account, str]:
    account = accounts.find(request.get("user"))
    path = account.resolve(request[key])
    while path.endswith(("/.", "/")) and path != "/":
        path = path.removesuffix(".").removesuffix("/") or "/"
    return account, path


def _details(request: Message) -> Details | None:
    """Its module is loaded only when it is asked for."""
    if "details" not in request:
        return None
    from cloche.guest.details import Details

    return Details(request["details"])


def entry(path: str, details: Details | None = None) -> Message:
    status = os.lstat(path)
    kind = _KINDS.get(stat.S_IFMT(status.st_mode), "other")
    return {
        "name": os.path.basename(path) or "/",
        "path": path,
        "kind": kind,
        "size": status.st_size,
        "mode": stat.S_IMODE(status.st_mode),
        "modified": status.st_mtime,
        "target": os.readlink(path) if kind == "symlink" else None,
        **(details.of(path, status) if details else {}),
    }


def make_folders(path: str, account: Account) -> None:
    missing = []
    while not os.path.isdir(path):
        missing.append(path)
        path = os.path.dirname(path)
    for folder in reversed(missing):
        try:
            os.mkdir(folder)
            os.chmod(folder, 0o755)
            os.chown(folder, account.uid, account.gid)
        except FileExistsError:
            if not os.path.isdir(folder):
                raise Refusal("file_error", f"{folder} is in the way: it is no folder") from None


def replace_file(
    path: str,
    take: Callable[[], bytes],
    owner: tuple[int, int],
    mode: int,
    modified: float | None,
    *,
    with_holes: bool = False,
) -> None:
    """Write beside the path and rename, so that an interrupted write leaves the old file."""
    draft = f"{os.path.dirname(path)}/.cloche-{os.urandom(8).hex()}"
    fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        size = 0
        while piece := take():
            for start, end in _filled_parts(piece) if with_holes else [(0, len(piece))]:
                while start < end:
                    start += os.pwrite(fd, memoryview(piece)[start:end], size + start)
            size += len(piece)
        if with_holes:
            os.ftruncate(fd, size)
        os.fchown(fd, *owner)
        os.fchmod(fd, mode)
        if modified is not None:
            os.utime(fd, (modified, modified))
        os.rename(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
    finally:
        os.close(fd)


def _filled_parts(piece: bytes) -> list[tuple[int, int]]:
    """The ranges that are left when pages of zeros are taken out."""
    parts, start = [], 0
    for page in range(0, len(piece), len(_HOLE)):
        if piece.startswith(_HOLE, page):
            parts.append((start, page))
            start = page + len(_HOLE)
    return [*parts, (start, len(piece))]


def read(stream: Stream, request: Message) -> Message:
    _, path = target(request)
    # Opening a FIFO must not hang, and opening a terminal must not adopt it.
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        mode = os.fstat(fd).st_mode
        if not stat.S_ISREG(mode):
            what = "a folder" if stat.S_ISDIR(mode) else "not a regular file"
            raise Refusal("file_error", f"{path} is {what}")
        while data := os.read(fd, frames.CHUNK):
            stream.send(data)
    finally:
        os.close(fd)
    return {}


def write(stream: Stream, request: Message) -> Message:
    """A file that is replaced keeps its mode and its owner; a link is written through."""
    if request["path"].endswith("/"):
        raise Refusal("file_error", f"{request['path']} names a folder, not a file")
    account, path = target(request)
    path = os.path.realpath(path)
    make_folders(os.path.dirname(path), account)
    owner, mode = (account.uid, account.gid), 0o644
    if os.path.exists(path):
        old = os.stat(path)
        if not stat.S_ISREG(old.st_mode):
            raise Refusal("file_error", f"{path} exists, and is not a regular file")
        owner, mode = (old.st_uid, old.st_gid), stat.S_IMODE(old.st_mode)
    if request.get("mode") is not None:
        mode = request["mode"]

    def replace(take: Callable[[], bytes]) -> None:
        replace_file(path, take, owner, mode, request.get("modified"))

    if request.get("in_place"):
        from cloche.guest.details import write_in_place

        write_in_place(path, stream.receive, owner, replace)
    else:
        replace(stream.receive)
    if details := _details(request):
        details.label(path, request.get("labels") or {})
    return entry(path, details)


def list_folder(stream: Stream, request: Message) -> Message:
    _, path = target(request)
    after = request.get("after") or ""
    names = sorted(name for name in os.listdir(path) if name > after)
    page: list[Message] = []
    size, more, details = 0, False, _details(request)
    for name in names:
        if len(page) == request["limit"] or size > frames.MAX_PAYLOAD // 2:
            more = True
            break
        try:
            page.append(entry(os.path.join(path, name), details))
        except FileNotFoundError:
            continue
        size += len(frames.pack(page[-1]))
    return {"entries": page, "more": more}


def describe(stream: Stream, request: Message) -> Message:
    _, path = target(request)
    return entry(os.path.realpath(path) if request.get("follow") else path, _details(request))


def mkdir(stream: Stream, request: Message) -> Message:
    account, path = target(request)
    make_folders(path, account)
    return entry(path, _details(request))


def move(stream: Stream, request: Message) -> Message:
    _, source = target(request)
    account, destination = target(request, "to")
    status = os.lstat(source)
    make_folders(os.path.dirname(destination), account)
    try:
        os.rename(source, destination)
    except OSError as error:
        if error.errno != errno.EXDEV or os.path.isdir(destination):
            raise Refusal("file_error", f"{source} to {destination}: {error.strerror}") from None
        _move_by_copying(source, destination, status)
    return entry(destination, _details(request))


def _move_by_copying(source: str, destination: str, status: os.stat_result) -> None:
    """Each copy is root's until it is given back, and that clears its set-id bits."""
    import shutil

    had = {destination: status}
    for folder, folders, names in os.walk(source) if stat.S_ISDIR(status.st_mode) else ():
        for path in (f"{folder}/{name}" for name in folders + names):
            had[f"{destination}/{os.path.relpath(path, source)}"] = os.lstat(path)
    shutil.move(source, destination)
    for path, each in had.items():
        os.lchown(path, each.st_uid, each.st_gid)
        if each.st_mode & (stat.S_ISUID | stat.S_ISGID):
            os.chmod(path, stat.S_IMODE(each.st_mode))


def remove(stream: Stream, request: Message) -> Message:
    _, path = target(request)
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.unlink(path)
    elif not request["recursive"]:
        if os.listdir(path):
            raise Refusal("file_error", f"{path} is not empty: remove it recursively")
        os.rmdir(path)
    elif os.path.realpath(path) == "/":
        raise Refusal("invalid_argument", "the root folder can't be removed")
    else:
        import shutil

        shutil.rmtree(path)
    return {}


def space(stream: Stream, request: Message) -> Message:
    found = os.statvfs("/")
    return {"used": (found.f_blocks - found.f_bfree) * found.f_frsize}
