"""Which of a sandbox's files are its changes to a project, and what else it has made there."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from cloche import PathNotFoundError, Sandbox
from cloche.cli.projects import git
from cloche.cli.projects.contents import fault_in, link_on_the_way
from cloche.cli.projects.record import Project

_CACHE = re.compile(r"(^|/)(__pycache__|node_modules|\.?venv|\.\w*cache|\.tox|[^/]*\.egg-info)/")
_ELSEWHERE = "git log --all --not HEAD --format=%h; git worktree list | tail -n +2"
_PATIENCE = 120


@dataclass(frozen=True)
class Survey:
    """The sandbox has a say in this, but a lie can only hide its own work."""

    names: list[str]
    ignored: list[str]
    """New files that git ignores, but for caches."""
    has_other_commits: bool


def survey(box: Sandbox, project: Project) -> Survey:
    root, place = Path(project.folder), project.place
    if not root.is_dir():
        raise PathNotFoundError(f"the project is no longer at {root}", "Move it back.")
    try:
        box.files.stat(f"{place}/.")
    except PathNotFoundError:
        hint = "Move it back there, or use `cloche cp`."
        raise PathNotFoundError(f"the project is no longer at {place} in {box.id}", hint) from None
    changes = box.diff(project.snapshot, place)
    found = {each.path[len(place) + 1 :]: each for each in changes if each.path != place}
    known = (found.keys() & project.marks.keys()) | project.applied.get(box.id, {}).keys()
    files = (
        name for name, it in found.items() if it.kind != "directory" and it.change != "removed"
    )
    new = {name for name in files if name not in known and ".git" not in name.split("/")}

    def asked(line: str, given: bytes = b"") -> str:
        done = box.run(line, cwd=place, stdin=given, timeout=_PATIENCE)
        return done.stdout_bytes.decode(errors="surrogateescape")

    given = "".join(f"./{name}\0" for name in new).encode(errors="surrogateescape")
    ignored = {it[2:] for it in asked("git check-ignore -z --stdin", given).split("\0")} & new
    plain = (it for it in new - ignored if not (fault_in(it) or link_on_the_way(root, it)))
    ignored |= git.ignored_among(root, plain)
    worth_telling = sorted(name for name in ignored if not _CACHE.search(name))
    return Survey(sorted((new - ignored) | known), worth_telling, bool(asked(_ELSEWHERE)))
