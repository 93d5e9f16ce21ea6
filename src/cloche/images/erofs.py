"""A root image: one EROFS file with the agent's runtime and, under /image, the guest's root."""

from __future__ import annotations

import contextlib
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from cloche.images import runtime
from cloche.system.programs import run_program

_GUEST_MOUNTS = ("proc", "dev", "sys", ".cloche")
_FOLDERS = (*_GUEST_MOUNTS, "disk", "merged", "tmp", ".cloche/agent", ".cloche/cgroup")


def _as_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    # Whole seconds need no extended header.
    member.mtime = int(member.mtime)
    return member


def _for_everyone(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """The server's umask has had a say in the runtime's compiled files."""
    member.mode |= 0o055 if member.mode & 0o100 else 0o044
    return _as_root(member)


@contextlib.contextmanager
def image_archive(path: Path, agent_runtime: Path, tree: Path | None = None) -> Iterator[BinaryIO]:
    """Write a tar file for pack(). The caller may add members under image/ to the open file."""
    with path.open("wb") as file:
        # Never closed, so that no end mark comes before the caller's members.
        tar = tarfile.TarFile(fileobj=file, mode="w")
        for name in (".", *_FOLDERS, "image", *(f"image/{each}" for each in _GUEST_MOUNTS)):
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, 0o755
            tar.addfile(folder)
        tar.add(agent_runtime, str(runtime.IN_GUEST).lstrip("/"), filter=_for_everyone)
        if tree:
            tar.add(tree, "image", filter=_as_root)
        yield file
        file.write(bytes(2 * tarfile.BLOCKSIZE))


async def pack(tools: Path, archive: Path, image: Path) -> None:
    # gVisor reads neither compression nor extended attributes, and maps only whole blocks.
    options = ["--quiet", "-x-1", "-Enoinline_data", "--tar=f"]
    mkfs = runtime.command(tools, "usr/bin/mkfs.erofs")
    await run_program([*mkfs, *options, image, archive], deadline=3600, dies_with_us=True)
    archive.unlink()
