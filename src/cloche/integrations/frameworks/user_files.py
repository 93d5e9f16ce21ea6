"""Reading and writing with a user's own rights. The file API has root's, so these are commands."""

from __future__ import annotations

import errno
import posixpath
from collections.abc import Awaitable, Callable
from typing import Any

from cloche import AsyncSandbox, Chunk
from cloche.integrations.frameworks import commands

# The image's own PATH may lead through folders that another user can write to.
_PRELUDE = """export PATH=/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C
[ ! -e "$1" ] || [ -f "$1" ] || [ -d "$1" ] || { echo 'Not a regular file' >&2; exit 1; }
"""
_ERRORS = {
    "No such file or directory": errno.ENOENT,
    "Permission denied": errno.EACCES,
    "Operation not permitted": errno.EPERM,
    "Read-only file system": errno.EACCES,
    "Is a directory": errno.EISDIR,
    "Not a directory": errno.ENOTDIR,
    "File exists": errno.ENOTDIR,
    "File name too long": errno.ENAMETOOLONG,
    "No space left on device": errno.ENOSPC,
}
_MAX_COMPLAINT = 16 << 10


def reader(path: str, most: int) -> list[str]:
    """A command that prints the file's first `most` bytes."""
    return ["/bin/sh", "-c", _PRELUDE + 'exec head -c "$2" "$1"', "sh", _plain(path), str(most)]


def writer(path: str) -> list[str]:
    """A command that makes the file's folders, and writes its input there."""
    script = _PRELUDE + '{ [ -d "$2" ] || mkdir -p "$2"; } && exec tee "$1" > /dev/null'
    return ["/bin/sh", "-c", script, "sh", _plain(path), posixpath.dirname(_plain(path))]


def _plain(path: str) -> str:
    """No program takes it for an option."""
    return path if path.startswith("/") else f"./{path}"


def failure(path: str, complaint: str) -> OSError:
    """OSError turns itself into FileNotFoundError and its like, by the number."""
    reason = complaint.strip().rpartition(": ")[2]
    return OSError(_ERRORS.get(reason, errno.EIO), reason, path)


async def read(
    box: AsyncSandbox,
    path: str,
    take: Callable[[bytes], Awaitable[object]],
    most: int,
    **options: Any,
) -> None:
    await pipe(box, reader(path, most), path, take, most=most, **options)


async def write(box: AsyncSandbox, path: str, data: commands.Input, **options: Any) -> None:
    await pipe(box, writer(path), path, stdin=data, **options)


async def pipe(
    box: AsyncSandbox,
    cmd: list[str],
    path: str,
    take: Callable[[bytes], Awaitable[object]] | None = None,
    *,
    most: int = 0,
    **options: Any,
) -> None:
    """Run a command that works on `path`, and hand over its output whole or raise an OSError."""
    complaint, size = commands.Tail(_MAX_COMPLAINT), 0

    async def sort(chunk: Chunk) -> None:
        nonlocal size
        if chunk.skipped:
            raise OSError(errno.EIO, "Part of the data was lost", path)
        if chunk.stream == "stderr":
            complaint.add(chunk)
        elif take:
            if (size := size + len(chunk.data)) > most:
                raise OSError(errno.EFBIG, f"Over {most} bytes", path)
            await take(chunk.data)

    exit_code, end_reason = await commands.run(box, cmd, sort, **options)
    if exit_code:
        raise failure(path, complaint.text or f"{end_reason}, with code {exit_code}")
