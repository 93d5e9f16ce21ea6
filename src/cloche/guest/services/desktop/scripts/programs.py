"""The programs that the desktop runs, with their last words."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Sequence

from .answers import Refused

_LAST_BYTES = 1500


class Program:
    """In a process group of its own. Its descendants may keep its output open after it ends."""

    def __init__(self, process: asyncio.subprocess.Process, output: int) -> None:
        self._process, self._last = process, b""
        self.ended = asyncio.ensure_future(process.wait())
        self._output: int | None = output
        os.set_blocking(output, False)
        asyncio.get_running_loop().add_reader(output, self._read)

    @classmethod
    async def start(
        cls, argv: Sequence[str], fds: Sequence[int] = (), first: Callable[[], None] | None = None
    ) -> Program:
        """The `fds` are given away. The child calls `first`."""
        ours, theirs = os.pipe()
        try:
            process = await asyncio.create_subprocess_exec(
                *argv,
                stdin=subprocess.DEVNULL,
                stdout=theirs,
                stderr=theirs,
                pass_fds=fds,
                start_new_session=True,
                preexec_fn=first,
            )
        except OSError as error:
            os.close(ours)
            raise Refused("desktop_failed", f"{argv[0]} can't be run: {error.strerror}") from None
        finally:
            for fd in (theirs, *fds):
                os.close(fd)
        return cls(process, ours)

    def _read(self) -> None:
        if self._output is not None:
            with contextlib.suppress(BlockingIOError):
                if data := os.read(self._output, 1 << 16):
                    self._last = (self._last + data)[-_LAST_BYTES:]
                else:
                    asyncio.get_running_loop().remove_reader(self._output)
                    os.close(self._output)
                    self._output = None

    def last_words(self) -> str:
        self._read()
        return " | ".join(self._last.decode(errors="replace").strip().splitlines()[-4:])

    def cause(self) -> str:
        """Precondition: it has ended."""
        code = self.ended.result()
        return f"it was ended by signal {-code}" if code < 0 else f"it exited with code {code}"

    def signal(self, number: int) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, number)

    async def wait(self) -> int:
        return await asyncio.shield(self.ended)

    async def kill(self) -> None:
        self.signal(signal.SIGKILL)
        await self.wait()


async def succeeds(*argv: str) -> bool:
    return await (await Program.start(argv)).wait() == 0


async def run(*argv: str) -> None:
    if await (program := await Program.start(argv)).wait():
        raise Refused("desktop_failed", f"{argv[0]} failed: {program.last_words()}")
