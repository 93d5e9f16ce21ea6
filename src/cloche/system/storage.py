"""Files that must survive a crash: written aside, flushed, then renamed into place."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import fcntl
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from cloche.errors import ConfigError, DiskFullError
from cloche.system.tasks import Tasks


class Record(BaseModel):
    """A JSON file on disk. A change that older releases would misread raises `format`."""

    format: int = 1


R = TypeVar("R", bound=Record)


class DamagedRecordError(ConfigError):
    default_hint = "Put it back from a backup, or remove it."


def read_record(kind: type[R], path: Path) -> R:
    """Raises FileNotFoundError, DamagedRecordError, or ConfigError if it is too new."""
    try:
        fields = json.loads(path.read_bytes())
        found = Record.model_validate(fields).format
        if found > kind.model_fields["format"].default:
            raise ConfigError(f"{path} has format {found}, from a newer Cloche", "Upgrade Cloche.")
        return kind.model_validate(fields)
    except (ValueError, RecursionError):
        raise DamagedRecordError(f"{path} is damaged") from None


def read_or_make_record(kind: type[R], path: Path, make: Callable[[], R]) -> R:
    """For what is made once and must never change, such as a key."""
    if not path.exists():
        write_file(path, dump_record(make()), durable=True)
    return read_record(kind, path)


def dump_record(record: BaseModel) -> str:
    # Pydantic's own JSON refuses the surrogates that stand for bytes outside UTF-8.
    return json.dumps(record.model_dump(), default=str)


def write_file(path: Path, text: str, *, durable: bool) -> None:
    """Replace a file whole, readable by this user alone. `durable` waits for the disk."""
    draft = path.with_name(f".{path.name}.new")
    try:
        with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    if durable:
        flush(draft)
    draft.replace(path)
    if durable:
        flush(path.parent)


def publish(draft: Path, target: Path) -> None:
    """Give a finished folder its name, once all that is in it has reached the disk."""
    for folder, _, names in os.walk(draft):
        for name in names:
            if not os.path.islink(path := Path(folder, name)):
                flush(path)
        flush(Path(folder))
    is_first = not target.parent.exists()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft.rename(target)
    for each in target.parents[: 1 + is_first]:
        flush(each)


def link_tree(source: Path, target: Path) -> None:
    """For files that are never changed in place."""
    for folder, _, names in os.walk(source, onerror=_raise):
        (place := target / Path(folder).relative_to(source)).mkdir(0o700, True, exist_ok=True)
        for name in names:
            link_or_copy(Path(folder, name), place / name)


def share_of_disk(folder: Path) -> int:
    """The bytes that its files take. One with several links is divided among them."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                status = os.lstat(f"{parent}/{name}")
                total += status.st_blocks * 512 // max(status.st_nlink, 1)
    return total


def _raise(error: OSError) -> None:
    raise error


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def flush(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def data_ranges(fd: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The parts of a file between these offsets that are not holes."""
    while start < end:
        try:
            start = os.lseek(fd, start, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        if start < (stop := min(os.lseek(fd, start, os.SEEK_HOLE), end)):
            yield start, stop
        start = max(start, stop)


async def remove_tree(path: Path) -> None:
    await asyncio.to_thread(shutil.rmtree, path, ignore_errors=True)


@contextlib.asynccontextmanager
async def draft_folder(parent: Path, background: Tasks | None = None) -> AsyncIterator[Path]:
    """A new folder, removed on the way out (by `background`, if given) unless it is renamed."""
    path = parent / secrets.token_hex(8)
    with full_disk_explained():
        path.mkdir(mode=0o700, parents=True)
        try:
            yield path
        except BaseException:
            await asyncio.shield(remove_tree(path))
            raise
    if background:
        background.spawn(_remove_soon(path))
    else:
        await remove_tree(path)


async def _remove_soon(path: Path) -> None:
    # Freeing a large file takes a CPU that whoever is waiting has a better use for.
    await asyncio.sleep(0.1)
    await remove_tree(path)


@contextlib.contextmanager
def full_disk_explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFullError("the host's disk is full") from error
        raise


@contextlib.asynccontextmanager
async def locked(path: Path, on_wait: Callable[[], None]) -> AsyncIterator[None]:
    """Hold a lock against other processes. The kernel frees it if this one dies."""
    with path.open("a") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                on_wait()
                await asyncio.sleep(0.2)
        yield
