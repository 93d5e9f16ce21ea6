"""What a machine is made of."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from pydantic import BaseModel

from cloche.engines.interface import Isolation, Size
from cloche.errors import InvalidArgumentError, LimitError

MAX_MOUNTS = 16
_THE_SYSTEMS = ("/proc", "/sys", "/dev", "/.cloche", "/etc/hosts")


class Mount(BaseModel, frozen=True):
    """A volume's content has a size. Otherwise it is a folder of the host's."""

    path: str
    read_only: bool
    size_mib: int | None = None
    folder: str | None = None


class Makeup(BaseModel, frozen=True):
    """A checkpoint restores only into the same."""

    engine: str
    build: str
    image: str
    size: Size
    isolation: Isolation = "gvisor"
    init: str | None = None
    nested: bool = False
    mounts: tuple[Mount, ...] = ()

    @property
    def has_folders(self) -> bool:
        return any(each.folder for each in self.mounts)

    def volumes(self) -> dict[int, Mount]:
        return {number: each for number, each in enumerate(self.mounts) if each.size_mib}

    def as_booted(self) -> Makeup:
        """Without what the agent is told later, so that more sandboxes can share a boot."""
        bare = (
            each.model_copy(update={"path": "", "read_only": each.read_only and bool(each.folder)})
            for each in self.mounts
        )
        return self.model_copy(update={"mounts": tuple(bare)}) if self.mounts else self


def checked_mounts(mounts: Iterable[Mount]) -> tuple[Mount, ...]:
    """In the order of their paths."""
    ordered = tuple(sorted(mounts, key=lambda each: each.path))
    if len(ordered) > MAX_MOUNTS:
        raise LimitError(f"a sandbox can have {MAX_MOUNTS} volumes and host folders")
    for path in (each.path for each in ordered):
        first, *parts = path.split("/")
        if first or not parts or {"", ".", ".."} & set(parts) or "\0" in path or len(path) > 1024:
            raise InvalidArgumentError(f"{path[:200]!r} is not a plain, absolute path below /")
        if any(_overlap(path, each) for each in _THE_SYSTEMS):
            raise InvalidArgumentError(f"nothing can be mounted at {path}: the sandbox needs it")
    for one, other in itertools.combinations(ordered, 2):
        if _overlap(one.path, other.path):
            raise InvalidArgumentError(f"the mounts at {one.path} and {other.path} overlap")
    return ordered


def _overlap(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or other.startswith(f"{one}/")
