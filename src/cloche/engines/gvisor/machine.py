"""One runsc sandbox: its folder, its process and its cgroup."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import shutil
import signal
from pathlib import Path

from cloche.engines.footprint import Footprint, MachineRecord
from cloche.engines.gvisor import bundle, confinement, shortcuts
from cloche.engines.gvisor.memory import MemoryLimit
from cloche.engines.interface import Ending, MachineSpec, Reason
from cloche.errors import ClocheError, DiskFullError, EngineError
from cloche.system.programs import ProgramError, run_program

FLAGS = (
    "--root=state",
    "--network=none",
    "--net-raw",
    "--ignore-cgroups",
    "--overlay2=none",
    "--directfs=false",
    "--panic-log=panic",
)
_DEADLINE = 1800
_ROUTINE = re.compile(rf"W\d{{4}} .*{shortcuts.WARNING}.*\n?")


def restoring(checkpoint: Path) -> list[str]:
    return ["restore", "--detach", f"--image-path={checkpoint}"]


class GvisorRecord(MachineRecord):
    runsc: Path
    memory_mib: int


class GvisorMachine:
    has_own_clock = False
    # Its systrap platform wakes every 400 microseconds, to choose between spinning and sleeping.
    polls = True

    def __init__(self, footprint: Footprint[GvisorRecord]) -> None:
        self.id, self.cgroup = footprint.id, footprint.cgroup
        self.footprint, self._folder = footprint, footprint.folder
        self._complaints: int | None = None
        # Without this mark a later server could not tell it from one that a warden has stopped.
        self._mark = self._folder / "frozen"
        self._is_frozen = self._mark.exists()
        self._memory = MemoryLimit(self.cgroup, footprint.record.memory_mib)

    def prepare(self, spec: MachineSpec) -> None:
        self.footprint.create()
        bundle.lay_out(self._folder, spec)
        confinement.create_cgroup(self.cgroup, spec, self._memory.wide)

    async def launch(self, verb: list[str], spec: MachineSpec, cpus: int) -> None:
        """Run the runsc command that makes the sandbox's process, with the channel as its stdio."""
        self._complaints = self._open(bundle.COMPLAINTS, os.O_RDWR | os.O_NONBLOCK)
        # The agent must see a broken pipe when no server reads, so it gets a write end alone.
        with contextlib.ExitStack() as stack:
            ends = []
            for name, flags in (
                (bundle.FROM_AGENT, os.O_RDONLY | os.O_NONBLOCK),
                (bundle.TO_AGENT, os.O_RDWR),
                (bundle.FROM_AGENT, os.O_WRONLY),
            ):
                ends.append(self._open(name, flags))
                stack.callback(os.close, ends[-1])
            argv = confinement.launcher(self.cgroup, cpus, spec) + self._runsc(
                *verb, "--pid-file=pid"
            )
            try:
                await run_program(
                    argv,
                    deadline=_DEADLINE,
                    cwd=self._folder,
                    stdin=ends[1],
                    stdout=ends[2],
                    stderr=self._complaints,
                    pass_fds=[shortcuts.high_descriptor()],
                    # Its threads wake each other at each system call, and then spin. One that
                    # preempts its waker spins in vain, which doubles the time to start a program.
                    as_batch=True,
                )
            except ProgramError as error:
                raise self._explained(error, "the sandbox could not be started") from None
        if not self.footprint.take_process(int((self._folder / "pid").read_text())):
            raise EngineError(f"the sandbox ended as it started: {self._diagnostics()}")

    async def _control(self, *verb: str, doing: str) -> None:
        try:
            async with self._memory.widened():
                await run_program(self._runsc(*verb), deadline=_DEADLINE, cwd=self._folder)
        except ProgramError as error:
            raise self._explained(error, doing) from None

    def _explained(self, error: ProgramError, doing: str) -> ClocheError:
        said = f"{_ROUTINE.sub('', str(error))} {self._diagnostics()}"
        return ProgramError(said).explain(EngineError, doing)

    def open_channel(self) -> tuple[int, int]:
        reader = self._open(bundle.FROM_AGENT, os.O_RDONLY | os.O_NONBLOCK)
        return reader, self._open(bundle.TO_AGENT, os.O_RDWR | os.O_NONBLOCK)

    async def load(self, checkpoint: Path) -> None:
        await self._control(*restoring(checkpoint), doing="the sandbox could not be restored")

    async def checkpoint(self, folder: Path) -> None:
        # Without --leave-running, a checkpoint that fails kills the sandbox.
        verb = ("checkpoint", "--leave-running", "--compression=none", f"--image-path={folder}")
        try:
            await self._control(*verb, doing="the sandbox could not be saved")
        except EngineError:
            if shutil.disk_usage(folder).free < 1 << 20:
                # runsc closes them a moment later, and removing them would free nothing until then.
                for part in folder.iterdir():
                    os.truncate(part, 0)
                raise DiskFullError("the sandbox could not be saved: the disk is full") from None
            raise

    def freeze(self) -> None:
        with contextlib.suppress(OSError):
            if process := self.footprint.process:
                self._mark.touch()
                self._is_frozen = True
                process.kill(signal.SIGSTOP)

    def thaw(self) -> None:
        if self._is_frozen and (process := self.footprint.process):
            process.kill(signal.SIGCONT)
            self._is_frozen = False
            with contextlib.suppress(OSError):
                self._mark.unlink()

    async def ended(self) -> Ending:
        if process := self.footprint.process:
            holding = asyncio.create_task(self._memory.hold(process))
            try:
                await process.wait()
            finally:
                holding.cancel()
        reason: Reason = "process_limit" if self.cgroup.ran_out_of_tasks() else "agent_exited"
        return Ending(
            "out_of_memory" if self._memory.was_exceeded() else reason, self._diagnostics()
        )

    async def destroy(self) -> None:
        if self._complaints is not None:
            os.close(self._complaints)
            self._complaints = None
        await self.footprint.free()

    def _diagnostics(self) -> str:
        said = b""
        with contextlib.suppress(OSError):
            if self._complaints is not None:
                said = os.read(self._complaints, 1 << 16)[-1500:]
        with contextlib.suppress(OSError), (self._folder / "panic").open("rb") as panic:
            said += panic.read(1500)
        return _ROUTINE.sub("", said.decode(errors="replace")).strip()

    def _runsc(self, *verb: str) -> list[str]:
        shortcuts.refuse_membarrier_registration()
        return [str(self.footprint.record.runsc), *FLAGS, *verb, self.id]

    def _open(self, name: str, flags: int) -> int:
        return os.open(self._folder / name, flags)
