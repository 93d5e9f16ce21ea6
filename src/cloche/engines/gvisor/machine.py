"""One runsc sandbox: its folder, its process and its cgroup."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import shutil
import signal
from pathlib import Path

from cloche.engines.gvisor import bundle, confinement, shortcuts_unsafe
from cloche.engines.gvisor.memory import MemoryLimit
from cloche.engines.interface import Ending, MachineSpec
from cloche.errors import ClocheError, DiskFullError, EngineError
from cloche.system.cgroups import Cgroup
from cloche.system.processes_unsafe import HostProcess, birth, with_argument
from cloche.system.programs import ProgramError, run_program
from cloche.system.storage import Record, dump_record, remove_tree, write_file

RECORD = "machine.json"
FLAGS = (
    "--root=state",
    "--network=none",
    "--ignore-cgroups",
    "--overlay2=none",
    "--directfs=false",
    "--panic-log=panic",
)
_DEADLINE = 1800
_ROUTINE = re.compile(rf"W\d{{4}} .*{shortcuts_unsafe.WARNING}.*\n?")


def restoring(checkpoint: Path) -> list[str]:
    return ["restore", "--detach", f"--image-path={checkpoint}"]


class MachineRecord(Record):
    """Written before anything else is acquired, so that a later server can free it all."""

    runsc: Path
    memory_mib: int
    cgroup_version: int
    cgroup_folders: dict[str, Path]
    pid: int | None = None
    birth: str | None = None


class GvisorMachine:
    def __init__(self, folder: Path, record: MachineRecord) -> None:
        self.id = folder.name
        self.cgroup = Cgroup(record.cgroup_version, record.cgroup_folders)
        self._folder, self._record = folder, record
        self._process: HostProcess | None = None
        self._complaints: int | None = None
        self._memory = MemoryLimit(self.cgroup, record.memory_mib)
        self._freed = asyncio.Lock()

    def prepare(self, spec: MachineSpec) -> None:
        self._folder.mkdir(mode=0o700, parents=True)
        self._save()
        bundle.lay_out(self._folder, spec)
        confinement.create_cgroup(self.cgroup, spec, self._memory.wide)

    async def launch(self, verb: list[str], cpus: int) -> None:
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
            argv = [*confinement.launcher(self.cgroup, cpus), *self._runsc(*verb, "--pid-file=pid")]
            try:
                await run_program(
                    argv,
                    deadline=_DEADLINE,
                    cwd=self._folder,
                    stdin=ends[1],
                    stdout=ends[2],
                    stderr=self._complaints,
                    pass_fds=[shortcuts_unsafe.high_descriptor()],
                )
            except ProgramError as error:
                raise self._explained(error, "the sandbox could not be started") from None
        pid = int((self._folder / "pid").read_text())
        self._record.pid, self._record.birth = pid, birth(pid)
        if not self.find_process():
            raise EngineError(f"the sandbox ended as it started: {self.diagnostics()}")
        self._save()

    def find_process(self) -> bool:
        pid = self._record.pid
        with contextlib.suppress(ProcessLookupError):
            if pid and self._record.birth:
                process = HostProcess(pid)
                if birth(pid) == self._record.birth:
                    self._process = process
                    return True
                process.close()
        return False

    async def _control(self, *verb: str, doing: str) -> None:
        try:
            async with self._memory.widened():
                await run_program(self._runsc(*verb), deadline=_DEADLINE, cwd=self._folder)
        except ProgramError as error:
            raise self._explained(error, doing) from None

    def _explained(self, error: ProgramError, doing: str) -> ClocheError:
        said = f"{_ROUTINE.sub('', str(error))} {self.diagnostics()}"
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
                raise DiskFullError("the sandbox could not be saved: the disk is full") from None
            raise

    def freeze(self) -> None:
        # An idle gVisor wakes hundreds of times a second.
        if self._process:
            self._process.kill(signal.SIGSTOP)

    def thaw(self) -> None:
        if self._process:
            self._process.kill(signal.SIGCONT)

    async def ended(self) -> Ending:
        if process := self._process:
            holding = asyncio.create_task(self._memory.hold(process))
            try:
                await process.wait()
            finally:
                holding.cancel()
        if self._memory.was_exceeded():
            return "out_of_memory"
        return "process_limit" if self.cgroup.ran_out_of_tasks() else "agent_exited"

    async def destroy(self) -> None:
        async with self._freed:
            # It is process 1 of a pid namespace, so gVisor's stub processes end with it.
            for process in [self._process] if self._process else self._strays():
                process.kill()
                await process.wait()
                process.reap()
            if self._complaints is not None:
                os.close(self._complaints)
                self._complaints = None
            await self._remove_cgroup()
            await remove_tree(self._folder)

    def _strays(self) -> list[HostProcess]:
        """A launch that was cut short recorded no pid, but every runsc is told the machine's id."""
        found = []
        for pid in with_argument(self.id):
            with contextlib.suppress(ProcessLookupError):
                found.append(HostProcess(pid))
        return found

    async def _remove_cgroup(self) -> None:
        for attempt in range(50):
            try:
                return self.cgroup.remove()
            except OSError:
                await asyncio.sleep(0.004 * attempt)
        return self.cgroup.remove()

    def diagnostics(self) -> str:
        said = b""
        with contextlib.suppress(OSError):
            if self._complaints is not None:
                said = os.read(self._complaints, 1 << 16)[-1500:]
        with contextlib.suppress(OSError), (self._folder / "panic").open("rb") as panic:
            said += panic.read(1500)
        return _ROUTINE.sub("", said.decode(errors="replace")).strip()

    def _runsc(self, *verb: str) -> list[str]:
        shortcuts_unsafe.refuse_membarrier_registration()
        return [str(self._record.runsc), *FLAGS, *verb, self.id]

    def _open(self, name: str, flags: int) -> int:
        return os.open(self._folder / name, flags)

    def _save(self) -> None:
        write_file(self._folder / RECORD, dump_record(self._record), durable=False)
