"""Gives the default image's user another name and home. It is quick, and so needs no thread."""

from __future__ import annotations

import os

from cloche.guest.small_files import read, write

_ID = 1000


def add(name: str, home: str, folders: list[str]) -> dict[str, object]:
    """The new name comes first, so that programs show it. `folders` are made in their order."""
    passwd, group = (os.fsdecode(read(f"/etc/{each}")) for each in ("passwd", "group"))
    line = f"\n{name}:*:{_ID}:{_ID}::{home}:/bin/bash"
    write("/etc/passwd", passwd.replace("\nuser:", f"{line}\nuser:"))
    group = group.replace("\nuser:", f"\n{name}:*:{_ID}:\nuser:")
    write("/etc/group", group.replace(":user\n", f":user,{name}\n"))
    for each in folders:
        if not os.path.isdir(each):
            os.mkdir(each)
            os.chmod(each, 0o755)
            os.chown(each, _ID, _ID)
    return {}
