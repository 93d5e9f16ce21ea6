"""The caller's own files: read for uploads, and written, with great care, for downloads."""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
import shutil
import stat
import tarfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import IO

from cloche.archives import BoundedInfo
from cloche.dockerignore import Patterns
from cloche.errors import DiskFullError, FileError, GuestError, PathNotFoundError

PIECE = 1 << 20


@contextlib.contextmanager
def local_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = f"{error.filename} (on this machine)" if error.filename else "a local file"
        kinds = {errno.ENOENT: PathNotFoundError, errno.ENOSPC: DiskFullError}
        kind = kinds.get(error.errno or 0, FileError)
        raise kind(f"{where}: {error.strerror}", "Check the local path and its disk.") from error


def file_pieces(path: Path) -> Iterator[bytes]:
    with local_errors(), path.open("rb", buffering=0) as file:
        while piece := file.read(PIECE):
            yield piece


def tar_pieces(folder: Path, ignored: Patterns | None = None) -> Iterator[bytes]:
    return tar_of(folder, _names_in(folder, ignored or Patterns([])))


def tar_of(folder: Path, names: Iterable[str]) -> Iterator[bytes]:
    """Links are sent as links. Sockets and devices are left out."""
    batch = bytearray()
    with local_errors():
        for piece in (piece for name in names for piece in _member(folder / name, name)):
            batch += piece
            if len(batch) >= PIECE:
                yield bytes(batch)
                batch.clear()
    yield bytes(batch) + bytes(2 * tarfile.BLOCKSIZE)


def _names_in(folder: Path, ignored: Patterns) -> Iterator[str]:
    pending = sorted(folder.iterdir(), reverse=True)
    while pending:
        name = (path := pending.pop()).relative_to(folder).as_posix()
        if not (is_left_out := ignored.excludes(name)):
            yield name
        if stat.S_ISDIR(path.lstat().st_mode) and (
            not is_left_out or ignored.may_spare_within(name)
        ):
            pending += sorted(path.iterdir(), reverse=True)


def _member(path: Path, name: str) -> Iterator[bytes]:
    status, info = path.lstat(), tarfile.TarInfo(name)
    info.mode, info.mtime = stat.S_IMODE(status.st_mode), status.st_mtime
    if stat.S_ISDIR(status.st_mode):
        info.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(status.st_mode):
        info.type, info.linkname = tarfile.SYMTYPE, os.readlink(path)
    elif stat.S_ISREG(status.st_mode):
        info.size = status.st_size
    else:
        return
    yield info.tobuf(tarfile.PAX_FORMAT)
    if left := info.size:
        with path.open("rb", buffering=0) as file:
            while left:
                if not (piece := file.read(min(left, PIECE))):
                    raise FileError(f"{path} shrank while it was read", "Try again.")
                left -= len(piece)
                yield piece
        yield bytes(-info.size % tarfile.BLOCKSIZE)


@contextlib.contextmanager
def replacing(path: Path, mode: int, modified: float) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all. A link at `path` is replaced, not followed."""
    draft = path.with_name(f".cloche-{secrets.token_hex(8)}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
        _stamp(draft, mode, modified)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes, mode: int = 0o600) -> None:
    with replacing(path, mode, time.time()) as file:
        file.write(data)


def make_durable(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _stamp(path: Path, mode: int, modified: float) -> None:
    # Never setuid, setgid or sticky: the guest chose these bits.
    path.chmod(mode & 0o777)
    with contextlib.suppress(OverflowError, ValueError):
        os.utime(path, (modified, modified))


def extract(archive: IO[bytes], folder: Path) -> None:
    """Unpack an archive that a hostile guest made. Nothing is ever written through a link."""
    folders: dict[Path, tuple[int, float]] = {}
    files: set[Path] = set()
    try:
        with local_errors(), tarfile.open(fileobj=archive, mode="r:", tarinfo=BoundedInfo) as tar:
            while info := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]
                if (path := _place(folder, info.name)) == folder:
                    continue
                if info.isdir():
                    _real_folder(path)
                    folders[path] = (info.mode, info.mtime)
                elif info.issym():
                    path.unlink(missing_ok=True)
                    path.symlink_to(info.linkname)
                    files.discard(path)
                elif info.islnk():
                    _link(_place(folder, info.linkname), path, files)
                elif info.isreg():
                    if info.issparse() or not (source := tar.extractfile(info)):
                        raise tarfile.ReadError(f"{info.name!r} is not stored whole")
                    with replacing(path, info.mode, info.mtime) as file:
                        shutil.copyfileobj(source, file, PIECE)
                    files.add(path)
            for path in sorted(folders, reverse=True):
                _stamp(path, *folders[path])
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise GuestError(f"the sandbox sent a bad archive: {error}") from None


def _link(first: Path, path: Path, files: set[Path]) -> None:
    """Only to a file that this archive has brought."""
    if first not in files or first == path or first.is_symlink():
        raise tarfile.ReadError(f"{path.name!r} is a hard link to no file of the archive")
    path.unlink(missing_ok=True)
    os.link(first, path)


def _place(folder: Path, name: str) -> Path:
    """Where a member goes. Every folder on the way is a real one."""
    parts = PurePath(name).parts
    if PurePath(name).anchor or ".." in parts or (os.name == "nt" and ":" in name):
        raise tarfile.ReadError(f"{name!r} leads out of the folder")
    for depth in range(1, len(parts)):
        if (step := folder.joinpath(*parts[:depth])).is_symlink():
            raise tarfile.ReadError(f"{name!r} leads through a link")
        step.mkdir(exist_ok=True)
    return folder.joinpath(*parts)


def _real_folder(path: Path) -> None:
    if path.is_symlink():
        path.unlink()
    path.mkdir(exist_ok=True)
