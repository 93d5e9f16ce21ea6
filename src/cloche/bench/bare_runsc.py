"""runsc alone, on the same image and with the same flags: no agent, server or cgroup."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from cloche.bench.rows import CPUS, at_once, timed
from cloche.engines.gvisor import bundle
from cloche.engines.gvisor.machine import FLAGS
from cloche.engines.interface import MachineSpec, Size
from cloche.errors import EngineError
from cloche.images import runtime
from cloche.system.processes_unsafe import birth

TRUE = runtime.command(Path("/image"), "usr/bin/true")
IDLE = [*runtime.command(Path("/image"), "usr/bin/sleep"), "7200"]


class Bare:
    """Times are in seconds, and cover the runsc command alone."""

    def __init__(self, runsc: Path, image: Path, scratch: Path) -> None:
        self._runsc, self._image, self._scratch = runsc, image, scratch

    @contextlib.contextmanager
    def _bundle(self, argv: list[str]) -> Iterator[Path]:
        folder = self._scratch / f"bare-{secrets.token_hex(8)}"
        folder.mkdir()
        bundle.lay_out(folder, MachineSpec("", self._image, Size(), 1024, argv))
        try:
            yield folder
        finally:
            with contextlib.suppress(OSError):
                os.kill(pid_of(folder), signal.SIGKILL)
            shutil.rmtree(folder)

    def _time(
        self, folder: Path, *verb: str, then: tuple[str, ...] = (), given: Path = Path(os.devnull)
    ) -> float:
        argv = [str(self._runsc), *FLAGS, *verb, folder.name, *then]
        with (folder / "said").open("ab") as said, given.open("rb") as stdin:
            started = time.perf_counter()
            # With a time-out, subprocess polls, and that would be timed too.
            code = subprocess.call(argv, cwd=folder, stdin=stdin, stdout=said, stderr=said)
            spent = time.perf_counter() - started
        if code:
            raise EngineError(f"runsc {verb[0]} failed: {(folder / 'said').read_text()[-1000:]}")
        return spent

    def run_true(self) -> float:
        with self._bundle(TRUE) as folder:
            return self._time(folder, "run")

    @contextlib.contextmanager
    def running(self, argv: list[str], says: bytes = b"") -> Iterator[Path]:
        with self._bundle(argv) as folder:
            self._time(folder, "run", "--detach", "--pid-file=pid")
            deadline = time.monotonic() + 60
            while says not in (folder / "said").read_bytes():
                if time.monotonic() > deadline:
                    raise EngineError("the bare sandbox did not get ready")
                time.sleep(0.02)
            yield folder

    def execute(self, sandbox: Path, argv: list[str], given: Path = Path(os.devnull)) -> float:
        return self._time(sandbox, "exec", then=tuple(argv), given=given)

    def fork(self, sandbox: Path) -> float:
        """The checkpoint is removed afterwards, as Cloche's is. Pages just freed are faster."""
        spent = self.checkpoint(sandbox) + self.restore(sandbox)
        shutil.rmtree(sandbox / "saved")
        return spent

    def checkpoint(self, sandbox: Path) -> float:
        return self._time(
            sandbox, "checkpoint", "--leave-running", "--compression=none", "--image-path=saved"
        )

    def restore(self, sandbox: Path) -> float:
        """From the sandbox's last checkpoint."""
        with self._bundle(IDLE) as folder:
            return self._restore(folder, sandbox)

    def _restore(self, folder: Path, sandbox: Path) -> float:
        saved = f"--image-path={sandbox}/saved"
        return self._time(folder, "restore", "--detach", "--pid-file=pid", saved)

    @contextlib.contextmanager
    def restored(self, sandbox: Path) -> Iterator[Path]:
        with self._bundle(IDLE) as folder:
            self._restore(folder, sandbox)
            yield folder

    def restore_many(self, sandbox: Path, count: int) -> float:
        """As many at a time as Cloche restores. Each is then stopped, so that it does not poll."""

        def restore(folder: Path) -> None:
            self._restore(folder, sandbox)
            os.kill(pid_of(folder), signal.SIGSTOP)

        with contextlib.ExitStack() as stack:
            folders = [stack.enter_context(self._bundle(IDLE)) for _ in range(count)]
            spent = timed(lambda: at_once(restore, folders, 2 * CPUS))
            pids = [*map(pid_of, folders)]
        while any(map(birth, pids)):
            time.sleep(0.05)
        return spent


def pid_of(sandbox: Path) -> int:
    return int((sandbox / "pid").read_text())
