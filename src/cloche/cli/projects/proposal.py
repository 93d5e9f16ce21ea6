"""A sandbox's changes to a project. They are fetched first, so what is shown is what is applied."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from cloche import LimitError, PathNotFoundError, Sandbox, patches
from cloche.cli.projects.contents import (
    FOLDER,
    fault_in,
    fault_in_link,
    folders_of,
    link_on_the_way,
    mark_of,
)
from cloche.cli.projects.record import Project
from cloche.cli.projects.survey import survey
from cloche.client import local_files

MAX_CHANGES, MAX_BYTES = 20_000, 1 << 30


@dataclass
class Edit:
    """`old` and `new` are marks. `fault` says why it is not applied."""

    name: str
    old: str | None
    new: str | None
    fetched: Path
    fault: str | None = None

    @property
    def change(self) -> str:
        return "changed" if self.old and self.new else "added" if self.new else "removed"

    @property
    def target(self) -> str | None:
        return self.new.removeprefix("link ") if self.new and self.new.startswith("link ") else None


class Proposal:
    def __init__(self, box: Sandbox, project: Project, scratch: Path) -> None:
        self.box, self.project, self._root = box, project, Path(project.folder)
        self._room = MAX_BYTES
        self.edits: list[Edit] = []
        self._made: set[str] = set()
        self.survey, marks = survey(box, project), project.marks | project.applied.get(box.id, {})
        if len(names := self.survey.names) > MAX_CHANGES:
            hint = f"List what is not wanted in .gitignore in {box.id}, or use `cloche cp`."
            raise LimitError(f"more than {MAX_CHANGES} files have changed", hint)
        with local_files.local_errors():
            for name in names:
                fetched = scratch / f"{box.id}-{len(self.edits)}"
                edit = Edit(name, marks.get(name), self._fetch(name, fetched), fetched)
                if edit.old != edit.new:
                    self.edits.append(edit)
                self._made |= {name} if edit.new else set()
            for edit in self.edits:
                edit.fault = self._fault_in(edit)

    @property
    def holds_more(self) -> bool:
        """Whether deleting the sandbox could lose work that applying this does not bring."""
        may_be_the_result = not self.edits or bool(self._removed)
        return self.survey.has_other_commits or (bool(self.survey.ignored) and may_be_the_result)

    def _fetch(self, name: str, into: Path) -> str | None:
        path = f"{self.project.place}/{name}"
        try:
            if self._is_behind_a_link(name):
                return None
            if (entry := self.box.files.stat(path)).kind != "file":
                return None if entry.target is None else f"link {entry.target}"
            with into.open("wb") as file:
                for piece in self.box.files.stream(path):
                    self._room -= file.write(piece)
                    if self._room < 0:
                        hint = f"Remove large files in {self.box.id}, or use `cloche cp`."
                        raise LimitError(f"the changes are over {MAX_BYTES >> 30} GiB", hint)
        except PathNotFoundError:
            return None
        into.chmod(0o700 if entry.mode & 0o100 else 0o600)
        return mark_of(into)

    def _is_behind_a_link(self, name: str) -> bool:
        """Whether one of its folders has become a link or a file, in the sandbox."""
        return not self._made.isdisjoint(folders_of(name))

    def _fault_in(self, edit: Edit, is_final: bool = False) -> str | None:
        """Until the moment of writing, what other edits will have removed is not in the way."""
        if fault := fault_in(edit.name, reserved := self.project.reserved):
            return fault
        if edit.target and (fault := fault_in_link(self._root, edit.name, edit.target, reserved)):
            return fault
        going = () if is_final else self._removed
        if link := link_on_the_way(self._root, edit.name):
            return None if link in going else f"{link} is a link here"
        now = mark_of(self._root / edit.name)
        if now == FOLDER and not (edit.old or is_final):
            return None
        if now in (edit.old, edit.new):
            return None
        return "it has changed here meanwhile" if edit.old else "it is here, and was never sent"

    @functools.cached_property
    def _removed(self) -> set[str]:
        return {each.name for each in self.edits if not each.new}

    def patch(self, edit: Edit) -> str | None:
        """Against the file as it is here, if that was sent. None is for what is not text."""
        if fault_in(edit.name, self.project.reserved) or edit.target is not None:
            return None
        here = self._root / edit.name
        is_there = edit.old and not (link_on_the_way(self._root, edit.name) or here.is_symlink())
        sides = [here if is_there and here.is_file() else None, edit.fetched if edit.new else None]
        with local_files.local_errors():
            if any(side and side.stat().st_size > patches.MAX_BYTES for side in sides):
                return None
            old, new = (side.read_bytes() if side else None for side in sides)
        return patches.unified(f"/{edit.name}", old, new)

    def apply(self) -> None:
        """Each is checked again as it is written. One that fails gets a `fault`."""
        for edit in sorted(self.edits, key=lambda each: bool(each.new)):
            try:
                edit.fault = edit.fault or self._fault_in(edit, is_final=True)
                if not edit.fault and mark_of(self._root / edit.name) != edit.new:
                    self._write(edit, self._root / edit.name)
            except (OSError, ValueError) as error:
                edit.fault = getattr(error, "strerror", None) or str(error)
        taken = {each.name: each.new for each in self.edits if not each.fault}
        self.project.applied.setdefault(self.box.id, {}).update(taken)
        self.project.save()

    def _write(self, edit: Edit, path: Path) -> None:
        if not edit.new:
            path.unlink()
            with contextlib.suppress(OSError):
                for parent in list(path.relative_to(self._root).parents)[:-1]:
                    (self._root / parent).rmdir()
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        if edit.target is not None:
            (draft := path.with_name(f".cloche-{os.urandom(8).hex()}")).symlink_to(edit.target)
            draft.replace(path)
            return
        mode = (path.stat().st_mode if path.is_file() and not path.is_symlink() else 0o644) & 0o666
        mode |= (mode & 0o444) >> 2 if edit.new.startswith("program") else 0
        with local_files.replacing(path, mode, time.time()) as file, edit.fetched.open("rb") as new:
            shutil.copyfileobj(new, file)
