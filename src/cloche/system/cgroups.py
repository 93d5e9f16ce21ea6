"""A cgroup for each machine, v1 or v2, below the one that the server was given or told of."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

CONTROLLERS = ("cpu", "memory", "pids")
_PERIOD = 100_000
SERVER_LEAF, _KEEPERS = "cloche-server", "cloche-warden"


@dataclass(frozen=True)
class Cgroup:
    """Each controller's folder: the same one on v2. A controller that we may not use is absent."""

    version: int
    folders: dict[str, Path]

    def child(self, name: str) -> Cgroup:
        return Cgroup(self.version, {key: path / name for key, path in self.folders.items()})

    def create(self, *, cpus: int, memory_bytes: int, tasks: int) -> None:
        for folder in self._distinct():
            folder.mkdir()
        if self.version == 2:
            self._write("cpu", "cpu.max", f"{cpus * _PERIOD} {_PERIOD}")
            self._write("memory", "memory.oom.group", 1)
            self._write_if_present("memory", "memory.swap.max", 0)
        else:
            self._write("cpu", "cpu.cfs_period_us", _PERIOD)
            # v1 refuses a quota above a parent's, which is then the tighter limit anyway.
            with contextlib.suppress(OSError):
                self._write("cpu", "cpu.cfs_quota_us", cpus * _PERIOD)
        self.limit_memory(memory_bytes, is_higher=False)
        self._write("pids", "pids.max", tasks)

    def limit_memory(self, size: int, *, is_higher: bool) -> None:
        # v1's limit with swap may never lie below its limit without.
        v1 = ["memory.limit_in_bytes", "memory.memsw.limit_in_bytes"][:: -1 if is_higher else 1]
        for name in ["memory.max"] if self.version == 2 else v1:
            self._write_if_present("memory", name, size)

    def steps_to_join(self) -> list[str]:
        """Shell commands by which the shell moves itself in."""
        # Moving one thread through v1's `tasks` skips a kernel lock that takes tens of ms to get.
        name = "cgroup.procs" if self.version == 2 else "tasks"
        return [f"echo 0 > {shlex.quote(str(folder / name))}" for folder in self._distinct()]

    def steps_to_stay(self) -> list[str]:
        """As the last, into a child that all such processes share."""
        if not self.folders:
            return []
        made = shlex.join(map(str, (leaf := self.child(_KEEPERS))._distinct()))
        return [f"mkdir -p {made}", *leaf.steps_to_join()]

    def threads(self) -> set[int]:
        name = "cgroup.threads" if self.version == 2 else "tasks"
        return {int(word) for word in (self._distinct()[0] / name).read_text().split()}

    def cpu_seconds(self) -> float | None:
        """None if it does not count them, as for the next."""
        if self.version == 2:
            counted = self._numbers("cpu", "cpu.stat").get("usage_usec")
            return None if counted is None else counted / 1e6
        with contextlib.suppress(KeyError, OSError):
            return int((self.folders["cpuacct"] / "cpuacct.usage").read_text()) / 1e9
        return None

    def memory_bytes(self) -> int | None:
        """Without the cache of files, which the kernel can take back."""
        numbers, own = self._numbers("memory", "memory.stat"), ("rss", "anon", "shmem")
        return sum(numbers.get(name, 0) for name in own) if numbers else None

    def _numbers(self, controller: str, name: str) -> dict[str, int]:
        with contextlib.suppress(KeyError, OSError):
            words = (self.folders[controller] / name).read_text().split()
            return dict(zip(words[::2], map(int, words[1::2]), strict=True))
        return {}

    def ran_out_of_memory(self) -> bool:
        name = "memory.events" if self.version == 2 else "memory.oom_control"
        return self._counted("memory", name, "oom_kill")

    def ran_out_of_tasks(self) -> bool:
        return self._counted("pids", "pids.events", "max")

    def remove(self) -> None:
        """Raises OSError (EBUSY) while a process is still on its way out."""
        for folder in self._distinct():
            with contextlib.suppress(FileNotFoundError):
                folder.rmdir()

    def _distinct(self) -> list[Path]:
        return list(dict.fromkeys(self.folders.values()))

    def _write(self, controller: str, name: str, value: object) -> None:
        if controller in self.folders:
            (self.folders[controller] / name).write_text(str(value))

    def _write_if_present(self, controller: str, name: str, value: object) -> None:
        if controller in self.folders and (self.folders[controller] / name).exists():
            self._write(controller, name, value)

    def _counted(self, controller: str, name: str, event: str) -> bool:
        try:
            text = (self.folders[controller] / name).read_text()
        except (KeyError, OSError):
            return False
        return re.search(rf"^{event} [1-9]", text, re.MULTILINE) is not None


def own_cgroup() -> Cgroup:
    """Where this process is, whether or not it may make cgroups there."""
    member_of: dict[str, str] = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        member_of.update(dict.fromkeys(names.split(","), path))
    found: dict[str, Path] = {}
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        fields = line.split()
        kind, options = fields[-3], fields[-1].split(",")
        for name in {"cgroup": options, "cgroup2": [""]}.get(kind, []):
            if name in member_of and Path(member_of[name]).is_relative_to(fields[3]):
                found[name] = Path(fields[4]) / Path(member_of[name]).relative_to(fields[3])
    if "memory" in found or "" not in found:
        return Cgroup(1, {it: found[it] for it in (*CONTROLLERS, "cpuacct") if it in found})
    folder = found[""].parent if found[""].name == SERVER_LEAF else found[""]
    offered = (folder / "cgroup.controllers").read_text().split()
    return Cgroup(2, {name: folder for name in CONTROLLERS if name in offered})


def usable_cgroup() -> Cgroup:
    """The part of this process's cgroup in which it could make children. Changes nothing."""
    own = own_cgroup()
    folders = {name: path for name, path in own.folders.items() if os.access(path, os.W_OK)}
    if own.version == 2:
        folders = {name: path for name, path in folders.items() if _can_delegate(path)}
    return Cgroup(own.version, folders)


def _is_root(folder: Path) -> bool:
    return not (folder / "cgroup.type").exists()


def _can_delegate(folder: Path) -> bool:
    # On v2, only the root may both hold processes and hand controllers to its children.
    others = set((folder / "cgroup.procs").read_text().split()) - {str(os.getpid())}
    return _is_root(folder) or not others


def claim_cgroup() -> Cgroup:
    """Make the usable cgroup ready for children. Call it before starting any other process."""
    parent = usable_cgroup()
    if parent.version == 2 and parent.folders:
        folder = next(iter(parent.folders.values()))
        try:
            if not _is_root(folder):
                (folder / SERVER_LEAF).mkdir(exist_ok=True)
                (folder / SERVER_LEAF / "cgroup.procs").write_text("0")
            (folder / "cgroup.subtree_control").write_text(
                " ".join(f"+{name}" for name in parent.folders)
            )
        except OSError:
            return Cgroup(2, {})
    return parent


def cgroup_at_the_top(name: str) -> Cgroup:
    """For a server whose supervisor ends all that is in its own. Raises OSError."""
    top = Path("/sys/fs/cgroup")
    if (top / "cgroup.controllers").exists():
        offered = (top / "cgroup.controllers").read_text().split()
        found = Cgroup(2, {each: top / name for each in CONTROLLERS if each in offered})
        (top / name).mkdir(exist_ok=True)
        for folder in (top, top / name):
            (folder / "cgroup.subtree_control").write_text(
                " ".join(f"+{it}" for it in found.folders)
            )
        return found
    # On v1, Nomad finds a task's processes by their freezer.
    there = [each for each in (*CONTROLLERS, "cpuacct", "freezer") if (top / each).exists()]
    found = Cgroup(1, {each: (top / each).resolve() / name for each in there})
    for folder in found.folders.values():
        folder.mkdir(exist_ok=True)
    return found
