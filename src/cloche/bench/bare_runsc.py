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

from cloche.engines.gvisor import bundle
from cloche.engines.gvisor.machine import FLAGS
from cloche.engines.interface import MachineSpec, Size
from cloche.errors import EngineError
from cloche.images import runtime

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
                os.kill(int((folder / "pid").read_text()), signal.SIGKILL)
            shutil.rmtree(folder)

    def _time(self, folder: Path, *verb: str, then: tuple[str, ...] = ()) -> float:
        argv = [str(self._runsc), *FLAGS, *verb, folder.name, *then]
        with (folder / "said").open("ab") as said:
            started = time.perf_counter()
            # With a time-out, subprocess polls, and that would be timed too.
            code = subprocess.call(
                argv, cwd=folder, stdin=subprocess.DEVNULL, stdout=said, stderr=said
            )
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

    def exec_true(self, sandbox: Path) -> float:
        return self._time(sandbox, "exec", then=tuple(TRUE))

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
            return self._time(
                folder, "restore", "--detach", "--pid-file=pid", f"--image-path={sandbox}/saved"
            )
