"""The one place that runs host programs: with a deadline, and with their stderr on failure."""

from __future__ import annotations

import asyncio
import contextlib
import os
import subprocess
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from pathlib import Path

from cloche.errors import ClocheError, DiskFullError
from cloche.system.orphans import orphans
from cloche.system.processes_unsafe import HostProcess

_TAIL_BYTES = 3000
_MAX_STDOUT = 16 << 20
_OUT_OF_ROOM = ("no space left on device", "disk quota exceeded", "enough free space")


class ProgramError(Exception):
    """A host program failed, was missing or ran past its deadline."""

    def explain(self, kind: type[ClocheError], doing: str, hint: str | None = None) -> ClocheError:
        if any(words in str(self).lower() for words in _OUT_OF_ROOM):
            return DiskFullError(f"{doing}: the host's disk is full")
        return kind(f"{doing}: {self}", hint)


class _Pipe:
    """Collects what a program writes. It never waits for the end: a daemon may hold the pipe."""

    def __init__(self, keep: int, on_line: Callable[[str], None] | None) -> None:
        self.data = bytearray()
        self._keep, self._on_line, self._partial = keep, on_line, b""
        self._fd, self.write_end = os.pipe()
        os.set_blocking(self._fd, False)
        asyncio.get_running_loop().add_reader(self._fd, self._read)

    def _read(self) -> bool:
        try:
            chunk = os.read(self._fd, 1 << 16)
        except BlockingIOError:
            return False
        self.data += chunk
        del self.data[: -self._keep]
        if self._on_line:
            *lines, self._partial = (self._partial[-_TAIL_BYTES:] + chunk).split(b"\n")
            for line in lines:
                self._on_line(line.decode(errors="replace"))
        return bool(chunk)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._fd)
        os.close(self.write_end)
        for _ in range(16):
            if not self._read():
                break
        os.close(self._fd)


async def run_program(
    argv: Sequence[str | Path],
    *,
    deadline: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: int = subprocess.DEVNULL,
    stdout: int | None = None,
    stderr: int | None = None,
    pass_fds: Sequence[int] = (),
    on_line: Callable[[str], None] | None = None,
    dies_with_us: bool = False,
    as_batch: bool = False,
) -> str:
    """Run a program to its end and return its standard output, unless `stdout` takes that."""
    name = Path(argv[0]).name
    if dies_with_us:
        argv = ["setpriv", "--pdeathsig=KILL", *argv]
    output, errors = _Pipe(_MAX_STDOUT, on_line), _Pipe(_TAIL_BYTES, on_line)
    try:
        # Popen uses vfork. The event loop's own spawning forks, which costs a large server dearly.
        with _batch_policy() if as_batch else contextlib.nullcontext():
            child = subprocess.Popen(
                argv,
                cwd=cwd,
                env={**os.environ, "LC_ALL": "C", **(env or {})},
                stdin=stdin,
                stdout=output.write_end if stdout is None else stdout,
                stderr=errors.write_end if stderr is None else stderr,
                pass_fds=pass_fds,
                start_new_session=True,
            )
        async with _ended_after(child) as process:
            await asyncio.wait_for(process.wait(), deadline)
    except asyncio.TimeoutError:
        raise ProgramError(f"{name} did not finish in {deadline:g} s") from None
    except OSError as error:
        raise ProgramError(f"{name} could not be run: {error}") from error
    finally:
        output.close()
        errors.close()
    if child.returncode:
        said = errors.data.decode(errors="replace").strip()
        raise ProgramError(f"{name} ended with status {child.returncode}: {said}")
    return output.data.decode(errors="replace")


@contextlib.contextmanager
def _batch_policy() -> Iterator[None]:
    """For this thread, and so for what it starts. A policy that the operator chose stays."""
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                undo.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


@contextlib.asynccontextmanager
async def starting(
    argv: Sequence[str | Path], *, stdin: int, output: int, pass_fds: Sequence[int]
) -> AsyncIterator[HostProcess]:
    """For a program whose child goes on without it. The program is killed after the block."""
    try:
        child = subprocess.Popen(
            argv,
            env={},
            stdin=stdin,
            stdout=output,
            stderr=output,
            pass_fds=pass_fds,
            start_new_session=True,
        )
    except OSError as error:
        raise ProgramError(f"{argv[0]} could not be run: {error}") from error
    async with _ended_after(child) as process:
        yield process


@contextlib.asynccontextmanager
async def _ended_after(child: subprocess.Popen[bytes]) -> AsyncIterator[HostProcess]:
    process = HostProcess(child.pid)
    with orphans.sparing(child.pid):
        try:
            yield process
        finally:
            process.kill()
            await asyncio.shield(process.wait())
            child.wait()
