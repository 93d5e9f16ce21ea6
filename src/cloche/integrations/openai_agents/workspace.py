"""A workspace's files and archives. They pass through temporary files, and not through memory."""

from __future__ import annotations

import contextlib
import io
import itertools
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from agents.sandbox.errors import (
    WorkspaceArchiveReadError,
    WorkspaceArchiveWriteError,
    WorkspaceReadNotFoundError,
)
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.util.tar_utils import (
    UnsafeTarMemberError,
    prepare_tar_for_hydration,
    validate_tarfile,
)

from cloche import AsyncSandbox, ClocheError
from cloche.archives import BoundedInfo
from cloche.client.runners import AsyncRunner
from cloche.integrations.frameworks import commands, user_files

# GNU tar exits with 1 if a file changed while it was read, and the archive is whole.
_PACK = 'tar "$@" -cf - . || { [ $? = 1 ] && tar --version | grep -q GNU; } >&2'
_COMPRESSIONS = {"GzipFile": ["-z"], "BZ2File": ["-j"], "LZMAFile": ["-J"], "ZstdFile": ["--zstd"]}


async def read(box: AsyncSandbox, path: Path, user: str, most: int | None = None) -> io.IOBase:
    cmd = user_files.reader(path.as_posix(), most or _largest(box) + 1)
    try:
        return await _output_of(box, cmd, path, user=user)
    except FileNotFoundError as error:
        raise WorkspaceReadNotFoundError(path=path, cause=error) from error
    except (OSError, ClocheError) as error:
        raise WorkspaceArchiveReadError(path=path, cause=error) from error


async def write(box: AsyncSandbox, path: Path, data: io.IOBase, user: str) -> None:
    pieces = _pieces(path, data)
    # A stream of the wrong kind is refused before the file is touched.
    first = await AsyncRunner.blocking(lambda: list(itertools.islice(pieces, 2)))
    content = b"".join(first) if len(first) < 2 else itertools.chain(first, pieces)
    with _writing(path):
        await user_files.write(box, path.as_posix(), content, user=user)


async def pack(box: AsyncSandbox, root: Path, skipped: set[Path]) -> io.IOBase:
    flags = [f"--exclude=./{_literal(path.as_posix())}" for path in sorted(skipped)]
    cmd = ["/bin/sh", "-c", _PACK, "sh", *flags]
    try:
        return await _output_of(box, cmd, root, user="root", cwd=root.as_posix())
    except (OSError, ClocheError) as error:
        raise WorkspaceArchiveReadError(path=root, cause=error) from error


async def unpack(box: AsyncSandbox, root: Path, data: io.IOBase) -> None:
    """Nothing is written unless the whole archive is sound."""
    with contextlib.ExitStack() as files, _writing(root):
        archive, flags = await AsyncRunner.blocking(lambda: _checked(_pieces(root, data), files))
        await box.files.mkdir(root.as_posix(), user="root")
        cmd = ["tar", "-C", root.as_posix(), "--numeric-owner", *flags, "-xf", "-"]
        await user_files.pipe(box, cmd, root.as_posix(), stdin=_pieces(root, archive), user="root")


def _checked(pieces: Iterator[bytes], files: contextlib.ExitStack) -> tuple[io.IOBase, list[str]]:
    """With no setuid bits, and with the flag for its compression, which a pipe hides from tar."""
    given = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    given.writelines(pieces)
    given.seek(0)
    with tarfile.open(fileobj=given, tarinfo=BoundedInfo) as tar:
        validate_tarfile(tar)
        flags = _COMPRESSIONS.get(type(tar.fileobj).__name__, [])
    return files.enter_context(prepare_tar_for_hydration(cast(io.IOBase, given))), flags


def _literal(path: str) -> str:
    return "".join(f"\\{each}" if each in "*?[\\" else each for each in path)


def _largest(box: AsyncSandbox) -> int:
    return box.disk_mib << 20


def _pieces(path: Path, data: io.IOBase) -> Iterator[bytes]:
    stream = coerce_write_payload(path=path, data=data).stream
    return iter(lambda: stream.read(commands.PIECE), b"")


async def _output_of(box: AsyncSandbox, cmd: list[str], path: Path, **options: str) -> io.IOBase:
    with contextlib.ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.TemporaryFile())

        async def take(piece: bytes) -> None:
            await AsyncRunner.blocking(lambda: file.write(piece))

        await user_files.pipe(box, cmd, path.as_posix(), take, most=_largest(box), **options)
        file.seek(0)
        on_failure.pop_all()
    return cast(io.IOBase, file)


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ClocheError, tarfile.TarError, UnsafeTarMemberError) as error:
        message = f"{path} can't be written: {error}"
        raise WorkspaceArchiveWriteError(path=path, cause=error, message=message) from error
