"""What is at a path in the project, and which paths a sandbox may never write."""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
import stat
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from cloche.client.local_files import PIECE

FOLDER, OTHER = "folder", "other"
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?", re.I)


def mark_of(path: Path) -> str | None:
    """Equal marks mean equal contents. None is for nothing there."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISLNK(mode):
        return f"link {os.readlink(path)}"
    if not stat.S_ISREG(mode):
        return FOLDER if stat.S_ISDIR(mode) else OTHER
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while piece := file.read(PIECE):
            digest.update(piece)
    return f"{'program' if mode & 0o100 else 'file'} {digest.hexdigest()}"


def is_git(part: str) -> bool:
    """By any spelling that some file system takes for `.git`."""
    seen = "".join(c for c in part if unicodedata.category(c) != "Cf")
    return seen.partition(":")[0].rstrip(". ").casefold() in (".git", "git~1")


def is_under(name: str, folders: Sequence[str]) -> bool:
    return any(f"{name}/".casefold().startswith(f"{each}/".casefold()) for each in folders)


def fault_in(name: str, reserved: Sequence[str] = ()) -> str | None:
    """`reserved` has any other folders in which git keeps the repository."""
    parts = name.split("/")
    if any(map(is_git, re.split(r"[/\\]", name))) or is_under(name, reserved):
        return "it is in .git"
    if "\0" in name or {"", ".", ".."} & set(parts):
        return "it leads out of the project"
    if os.name == "nt" and any(
        set(it) & set(":\\") or it[-1] in ". " or _WINDOWS_DEVICE.fullmatch(it) for it in parts
    ):
        return "Windows can't have that name"
    return None


def fault_in_link(root: Path, name: str, target: str, reserved: Sequence[str]) -> str | None:
    """Only leading `..` are allowed, since a later one would climb from wherever a link had led."""
    place = posixpath.normpath(posixpath.join(posixpath.dirname(name), target))
    is_plain = posixpath.normpath(target) == target.removeprefix("./").removesuffix("/")
    if is_plain and (place == "." or not fault_in(place, reserved)):
        real = Path(os.path.realpath(root / place))
        if real.is_relative_to(root) and not any(map(is_git, real.relative_to(root).parts)):
            return None
    return "it is a link that may lead out of the project, or into .git"


def folders_of(name: str) -> list[str]:
    return [name[:at] for at, c in enumerate(name) if c == "/"]


def link_on_the_way(root: Path, name: str) -> str | None:
    return next((step for step in folders_of(name) if (root / step).is_symlink()), None)
