"""A stand-in for a machine: a network namespace, and cgroups that hold all that runs in it."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

from cloche.errors import SetupError

_TOP = Path("/sys/fs/cgroup")
_WITH_US = ("setpriv", "--pdeathsig=KILL")


def _own_cgroups() -> dict[Path, tuple[str, Path]]:
    """By where each hierarchy is mounted: its controllers, and this process's folder in it."""
    found = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, names, path = line.split(":", 2)
        is_all = not names and (_TOP / "cgroup.controllers").exists()
        if is_all or (names and "=" not in names and (_TOP / names).exists()):
            # On v2, a cgroup that holds processes can hand no controllers down.
            found[_TOP / names] = names, _TOP / names / ("" if is_all else path.lstrip("/"))
    return found


class Compartment:
    """It has no route out. Each compartment's programs take its cgroups for the top ones."""

    def __init__(self, name: str, address: str, folder: Path, cgroup: str) -> None:
        self.name, self.address, self.folder = name, address, folder
        self._cgroups = {at: (names, own / cgroup) for at, (names, own) in _own_cgroups().items()}
        self._children: list[subprocess.Popen[bytes]] = []
        folder.mkdir(parents=True, exist_ok=True)
        self.remove()
        for names, made in self._cgroups.values():
            made.mkdir()
            for each in ("cpuset.cpus", "cpuset.mems") if "cpuset" in names else ():
                (made / each).write_text((made.parent / each).read_text())
        self._holder = subprocess.Popen(
            [*_WITH_US, "unshare", "--net", "sleep", "infinity"], start_new_session=True
        )
        self.pid = self._holder.pid
        while os.path.samefile(f"/proc/{self.pid}/ns/net", "/proc/self/ns/net"):
            time.sleep(0.005)
        self.ip("link set lo up")

    def _inside(self) -> list[str]:
        return ["nsenter", f"--net=/proc/{self.pid}/ns/net"]

    def run(self, *argv: str | Path, text: str = "", env: dict[str, str] | None = None) -> str:
        done = subprocess.run(
            [*self._inside(), *argv],
            input=text,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            timeout=900,
        )
        if done.returncode:
            said = (done.stderr or done.stdout).strip()[-2000:]
            raise SetupError(
                f"{Path(argv[0]).name} failed: {said}", f"The logs are in {self.folder}."
            )
        return done.stdout

    def ip(self, *lines: str) -> None:
        self.run("ip", "-batch", "-", text="\n".join([*lines, ""]))

    def start(self, name: str, *argv: str | Path) -> subprocess.Popen[bytes]:
        """Its output goes to a file of that name."""
        joins = [
            f"echo 0 > {shlex.quote(str(made))}/cgroup.procs" for _, made in self._cgroups.values()
        ]
        mounts = [
            f"umount {at} && mount -t cgroup{f' -o {names}' if names else '2'} cgroup {at}"
            for at, (names, _) in self._cgroups.items()
        ]
        leaf = (
            f"mkdir -p {_TOP}/init && echo 0 > {_TOP}/init/cgroup.procs"
            if _TOP in self._cgroups
            else ":"
        )
        entering = [
            "sh",
            "-c",
            " && ".join([*joins, 'exec "$@"']),
            "sh",
            "unshare",
            "--cgroup",
            "--mount",
        ]
        entering += ["sh", "-c", " && ".join([*mounts, leaf, 'exec "$@"']), "sh"]
        own = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith(("CLOCHE_", "NOMAD_"))
        }
        with (self.folder / f"{name}.log").open("ab") as log:
            child = subprocess.Popen(
                [*self._inside(), *entering, *argv],
                cwd=self.folder,
                env={
                    key: value for key, value in own.items() if not key.lower().endswith("_proxy")
                },
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._children.append(child)
        return child

    def pids(self) -> set[int]:
        found: set[int] = set()
        for _, made in self._cgroups.values():
            for folder, _, _ in os.walk(made):
                with contextlib.suppress(OSError):
                    found |= {*map(int, Path(folder, "cgroup.procs").read_text().split())}
        # One in another pid namespace is listed as 0.
        return found - {0}

    def kill_all(self) -> None:
        """As a power cut would."""
        give_up = time.monotonic() + 30
        while (pids := self.pids()) and time.monotonic() < give_up:
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.02)
        while self._children:
            self._children.pop().wait()

    def remove(self) -> None:
        """With whatever an earlier run has left in its cgroups."""
        self.kill_all()
        for _, made in self._cgroups.values():
            for folder, _, _ in os.walk(made, topdown=False):
                for _ in range(100):
                    with contextlib.suppress(OSError):
                        os.rmdir(folder)
                        break
                    time.sleep(0.02)

    def close(self) -> None:
        self.remove()
        self._holder.kill()
        self._holder.wait()
