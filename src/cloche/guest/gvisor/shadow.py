"""Copies the C library into memory, to be mapped from there in place of the image's file.

gVisor rewrites system calls in place, so pages that hold them become private. After a fork or a
checkpoint, an instruction that runs over the end of such a page faults as a read. The EROFS of
runsc 20240729 then maps the next page without the right to execute, and the process dies of
SIGSEGV. tmpfs has no such fault, and nearly all system calls are made from these two files.
An image that is not built in lists its own, with its static programs.
"""

from __future__ import annotations

import os

from cloche.guest import image

SHADOW = "/.cloche/agent/shadow"
_OWN = "/.cloche/agent/lib"


def lay_out(python: list[str]) -> list[str]:
    """Takes the agent's command line, and returns one that uses the copies."""
    loader, flag, libraries, *rest = python
    folder = "usr/lib/" + os.path.basename(libraries)
    os.mkdir(_OWN)
    os.mkdir(SHADOW)
    own = {name: _read(f"{libraries}/{name}") for name in (os.path.basename(loader), "libc.so.6")}
    for name, data in own.items():
        _write(f"{_OWN}/{name}", data)
    for paths in image.record().get("shadowed", [[f"{folder}/{name}"] for name in own]):
        theirs, name = _read(f"/image/{paths[0]}"), os.path.basename(paths[0])
        status = os.stat(f"/image/{paths[0]}")
        # One that the agent shares must stay root's, and one that any user may run.
        is_same = theirs == own.get(name) and (status.st_uid, ~status.st_mode & 0o555) == (0, 0)
        first = f"{_OWN}/{name}" if is_same else None
        for copy in (f"{SHADOW}/{path}" for path in paths):
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            os.link(first, copy) if first else _write(first := copy, theirs)
    for parent, _, names in os.walk(SHADOW):
        for path in (parent, *(f"{parent}/{name}" for name in names)):
            status = os.stat("/image" + path.removeprefix(SHADOW))
            os.chown(path, status.st_uid, status.st_gid)
            os.chmod(path, status.st_mode & 0o7777)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    return [f"{_OWN}/{os.path.basename(loader)}", flag, f"{_OWN}:{libraries}", *rest]


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)
    os.chmod(path, 0o755)
