"""Copies the C library into memory, to be mapped from there in place of the image's file.

gVisor rewrites system calls in place, so pages that hold them become private. After a fork or a
checkpoint, an instruction that runs over the end of such a page faults as a read. The EROFS of
runsc 20240729 then maps the next page without the right to execute, and the process dies of
SIGSEGV. tmpfs has no such fault, and nearly all system calls are made from these two files.
"""

from __future__ import annotations

import os

SHADOW = "/.cloche/agent/shadow"
_OWN = "/.cloche/agent/lib"


def lay_out(python: list[str]) -> list[str]:
    """Takes the agent's command line, and returns one that uses the copies."""
    loader, flag, libraries, *rest = python
    folder = "/usr/lib/" + os.path.basename(libraries)
    os.mkdir(_OWN)
    os.makedirs(SHADOW + folder if os.path.isdir("/image" + folder) else SHADOW)
    for name in (os.path.basename(loader), "libc.so.6"):
        _write(f"{_OWN}/{name}", own := _read(f"{libraries}/{name}"))
        source, copy = f"/image{folder}/{name}", f"{SHADOW}{folder}/{name}"
        if os.path.isfile(source) and not os.path.islink(source):
            theirs = _read(source)
            os.link(f"{_OWN}/{name}", copy) if theirs == own else _write(copy, theirs)
    for parent, _, names in os.walk(SHADOW):
        for path in (parent, *(f"{parent}/{name}" for name in names)):
            status = os.stat("/image" + path.removeprefix(SHADOW))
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
