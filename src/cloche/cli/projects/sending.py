"""Copies a project to a sandbox. What git ignores stays here, as do git's settings and hooks."""

from __future__ import annotations

import os
import posixpath
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cloche import InvalidArgumentError, LimitError, PathNotFoundError, Sandbox
from cloche.cli.projects import git
from cloche.cli.projects.contents import is_git, is_under, link_on_the_way, mark_of
from cloche.client import local_files
from cloche.home import Home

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


def _names_in(folder: Path) -> Iterator[str]:
    """A submodule, or another repository inside, is listed by its own rules."""
    listed, reserved = git.not_ignored(folder), git.own_folders(folder)
    for name in walk(folder) if listed is None else listed:
        if (folder / name / ".git").exists() and not (folder / name).is_symlink():
            yield from (f"{name}/{each}" for each in _names_in(folder / name))
        elif not (link_on_the_way(folder, name) or is_under(name, reserved)):
            yield name


def check_is_a_project(folder: Path) -> None:
    if not folder.is_dir():
        raise PathNotFoundError(f"{folder} is not a folder", "Name the project's folder.")
    for private in (Path.home(), Home.from_environment().root):
        if Path(os.path.realpath(private)).is_relative_to(folder):
            message = f"{folder} is no project: it holds {private}, with your keys"
            raise InvalidArgumentError(message, "Name the project's own folder.")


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
            if git.bundle(folder, bundle := Path(scratch, "all")):
                box.files.upload(bundle, _BUNDLE)
    box.run(_AS_A_REPOSITORY, cwd=place, check=True)
    return place
