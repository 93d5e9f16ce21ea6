"""What this machine's git says of a project."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from cloche import FileError


def _run(folder: Path, *words: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", "-C", folder, *words], input=given, capture_output=True)
    except FileNotFoundError:
        return subprocess.CompletedProcess("git", 127, b"", b"git is not installed")


def _names(output: bytes) -> list[str]:
    return list(dict.fromkeys(os.fsdecode(it).rstrip("/") for it in output.split(b"\0") if it))


def _is_tracked(folder: Path) -> bool:
    """Whether it is in a repository that does not ignore it whole."""
    is_inside = any((each / ".git").exists() for each in (folder, *folder.parents))
    return is_inside and bool(_run(folder, "check-ignore", ".").returncode)


def not_ignored(folder: Path) -> list[str] | None:
    """A repository inside it is one name. None is for a machine with no git, and no need of one."""
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if is_tracked := _is_tracked(folder):
        done = _run(folder, *listing)
    else:
        with tempfile.TemporaryDirectory() as empty:
            _run(Path(empty), "init", "--bare")
            done = _run(folder, f"--git-dir={empty}", "--work-tree=.", *listing)
    if done.returncode and (is_tracked or (folder / ".gitignore").exists()):
        why = done.stderr.decode(errors="replace").strip()
        raise FileError(f"git can't say which files it ignores: {why}", "Mend that first.")
    return None if done.returncode else _names(done.stdout)


def ignored_among(folder: Path, names: Iterable[str]) -> set[str]:
    """By the rules of the folders above it too, which the sandbox lacks."""
    if not _is_tracked(folder):
        return set()
    given = b"".join(os.fsencode(f"./{name}\0") for name in names)
    done = _run(folder, "check-ignore", "--no-index", "-z", "--stdin", given=given)
    return {name.removeprefix("./") for name in _names(done.stdout)}


def own_folders(folder: Path) -> list[str]:
    """Those in the project where git keeps the repository, under any name."""
    lines = _run(folder, "rev-parse", "--git-dir", "--git-common-dir").stdout.splitlines()
    places = {Path(os.path.realpath(folder / os.fsdecode(line))) for line in lines}
    return sorted(it.relative_to(folder).as_posix() for it in places if it.is_relative_to(folder))


def bundle(folder: Path, path: Path) -> bool:
    return not _run(folder, "bundle", "create", str(path), "HEAD").returncode
