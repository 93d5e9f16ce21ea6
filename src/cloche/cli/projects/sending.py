"""Copies a project to a sandbox. What git ignores stays here, as do git's settings and hooks."""

from __future__ import annotations

import os
import posixpath
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cloche import FileError, LimitError, Sandbox
from cloche.cli.projects.contents import is_git, link_on_the_way, mark_of
from cloche.client import local_files

MAX_FILES = 200_000
_BUNDLE = "/tmp/project.bundle"
_AS_A_REPOSITORY = f"""
command -v git >/dev/null || exit 0
git init -q -b main
git config user.name Agent
git config user.email agent@sandbox.invalid
if [ -e {_BUNDLE} ]; then
    git fetch -q {_BUNDLE} HEAD && git reset -q FETCH_HEAD && kept=1
    rm {_BUNDLE}
fi
[ "$kept" ] || {{ git add -A && git commit -q --allow-empty -m 'The project as it was given'; }}
"""


def _git(folder: Path, *words: str) -> bytes | None:
    """None outside a repository, or with no git."""
    try:
        done = subprocess.run(
            ["git", "-C", folder, *words], capture_output=True, env=os.environ | {"LC_ALL": "C"}
        )
    except FileNotFoundError:
        done = subprocess.CompletedProcess("git", 1, b"", b"git is not installed")
    is_unknown = b"not a git repository" not in done.stderr
    if done.returncode and words[0] == "ls-files" and is_unknown and _is_under_git(folder):
        why = done.stderr.decode(errors="replace").strip()
        raise FileError(f"git can't say which files it ignores: {why}", "Mend that first.")
    return None if done.returncode else done.stdout


def _is_under_git(folder: Path) -> bool:
    return any((each / ".git").exists() for each in (folder, *folder.parents))


def _names_in(folder: Path) -> Iterator[str]:
    """A submodule, or another repository inside, is listed by its own rules."""
    listed = _git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if listed is None or (not listed and _git(folder, "check-ignore", ".")):
        yield from walk(folder)
        return
    for name in dict.fromkeys(os.fsdecode(it).rstrip("/") for it in listed.split(b"\0") if it):
        if (folder / name / ".git").exists() and not (folder / name).is_symlink():
            yield from (f"{name}/{each}" for each in _names_in(folder / name))
        elif not link_on_the_way(folder, name):
            yield name


def walk(folder: Path, with_git: bool = False) -> Iterator[str]:
    for place, folders, files in os.walk(folder):
        folders[:] = [each for each in folders if with_git or not is_git(each)]
        links = [each for each in folders if os.path.islink(os.path.join(place, each))]
        for name in (each for each in (*files, *links) if with_git or not is_git(each)):
            yield Path(place, name).relative_to(folder).as_posix()


def marks_of(folder: Path) -> dict[str, str]:
    marks: dict[str, str] = {}
    with local_files.local_errors():
        for name in _names_in(folder):
            if len(marks) >= MAX_FILES:
                message = f"{folder} has more than {MAX_FILES} files that git does not ignore"
                raise LimitError(message, "Name the project's own folder.")
            if (mark := mark_of(folder / name)) and " " in mark:
                marks[name] = mark
    return marks


def send(box: Sandbox, folder: Path, marks: dict[str, str], history: bool) -> str:
    """Gives its path there. The marks came first, so a file changed since will conflict."""
    place = posixpath.normpath(box.files.mkdir(f"./{folder.name or 'project'}").path)
    box.files._put("archive", place, local_files.tar_of(folder, marks))
    if history and (folder / ".git").exists():
        with tempfile.TemporaryDirectory() as scratch:
            if _git(folder, "bundle", "create", bundle := f"{scratch}/all", "HEAD") is not None:
                box.files.upload(bundle, _BUNDLE)
    box.run(_AS_A_REPOSITORY, cwd=place, check=True)
    return place
