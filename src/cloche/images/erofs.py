"""A root image: one EROFS file with the agent's runtime and, under /image, the guest's root."""

from __future__ import annotations

import contextlib
import os
import tarfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from cloche.images import runtime
from cloche.system.programs import run_program
from cloche.system.tasks import all_settled
from cloche.system.threads import in_thread

TOOLS = "erofs-utils"
GUEST_ROOT = "image"
GUEST_MOUNTS = ("proc", "dev", "sys", ".cloche")
# gVisor reads neither compression nor extended attributes, and maps only whole blocks.
_FOR_BOTH_ENGINES = ("--quiet", "-x-1", "-Enoinline_data", "--tar=f")
FOLDERS = (*GUEST_MOUNTS, "disk", "merged", "tmp", ".cloche/agent", ".cloche/cgroup")


def _as_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    # The server's umask has had a say in the runtime's compiled files.
    member.mode |= 0o055 if member.mode & 0o100 else 0o044
    return member


@contextlib.contextmanager
def image_archive(path: Path, agent_runtime: Path) -> Iterator[BinaryIO]:
    """Begin a tar file for pack(). The caller adds an archive of members under image/."""
    with path.open("wb") as file:
        # Never closed, so that no end mark comes before the caller's members.
        tar = tarfile.TarFile(fileobj=file, mode="w")
        for name in (".", *FOLDERS, GUEST_ROOT, *(f"{GUEST_ROOT}/{m}" for m in GUEST_MOUNTS)):
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, 0o755
            tar.addfile(folder)
        tar.add(agent_runtime, str(runtime.IN_GUEST).lstrip("/"), filter=_as_root)
        file.flush()
        yield file


async def add_tree(archive: BinaryIO, tree: Path) -> None:
    options = ["--owner=0", "--group=0", "--numeric-owner", r"--transform=s,^\.,image,S"]
    argv = ["tar", "--create", "--directory", str(tree), *options, "."]
    await run_program(argv, deadline=3600, stdout=archive.fileno(), dies_with_us=True)


async def pack(tools: Path, archive: Path, image: Path) -> None:
    argv = [*_mkfs(tools), *_FOR_BOTH_ENGINES, str(image), str(archive)]
    await run_program(argv, deadline=3600, dies_with_us=True)
    archive.unlink()


async def pack_stream(tools: Path, archive: Callable[[], Iterable[bytes]], image: Path) -> None:
    """The same archive gives the same image. It is read in a thread."""
    reader, writer = os.pipe()
    pipe = os.fdopen(writer, "wb", buffering=1 << 20)

    def write() -> None:
        # If mkfs has gone, its own words say why.
        with contextlib.suppress(BrokenPipeError), pipe:
            pipe.writelines(archive())

    async def mkfs() -> None:
        options = [*_FOR_BOTH_ENGINES, "-b4096", "-Uclear", "-T0", "--mkfs-time"]
        try:
            argv = [*_mkfs(tools), *options, str(image)]
            await run_program(argv, deadline=4 * 3600, stdin=reader, dies_with_us=True)
        finally:
            os.close(reader)

    await all_settled([in_thread(write), mkfs()])


async def pack_folder(tools: Path, folder: Path, image: Path) -> None:
    """For Linux alone. The same files give the same image."""
    options = ["--quiet", "--all-root", "-T0", "-Uclear"]
    await run_program([*_mkfs(tools), *options, image, folder], deadline=3600, dies_with_us=True)


def _mkfs(tools: Path) -> list[str]:
    return runtime.command(tools, "usr/bin/mkfs.erofs")
