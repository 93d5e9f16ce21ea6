"""Copies the C library into memory, to be mapped from there in place of the image's file.

gVisor rewrites system calls in place, so pages that hold them become private. After a fork or a
checkpoint, an instruction that runs over the end of such a page faults as a read. The EROFS of
runsc 20240729 then maps the next page without the right to execute, and the process dies of
SIGSEGV. tmpfs has no such fault, and nearly all system calls are made from these two files.
"""

from __future__ import annotations

import filecmp
import os
import shutil
from pathlib import Path

from cloche.guest.root import SHADOW

_NAMES = ("usr/lib/*/libc.so.6", "usr/lib/*/ld-linux-*.so.?")


def lay_out(python: list[str]) -> list[str]:
    """Takes the agent's command line, and returns one that uses the copies."""
    loader, flag, libraries, *rest = python
    own = Path(SHADOW).with_name("lib")
    own.mkdir()
    for name in (loader, f"{libraries}/libc.so.6"):
        shutil.copy2(name, own)
    image = Path("/image")
    os.mkdir(SHADOW)
    for source in [path for name in _NAMES for path in image.glob(name) if not path.is_symlink()]:
        copy, twin = SHADOW / source.relative_to(image), own / source.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        if twin.exists() and filecmp.cmp(source, twin, shallow=False):
            os.link(twin, copy)
        else:
            shutil.copyfile(source, copy)
        for part in (source.relative_to(image), *source.relative_to(image).parents):
            shutil.copystat(image / part, SHADOW / part)
    return [str(own / Path(loader).name), flag, f"{own}:{libraries}", *rest]
