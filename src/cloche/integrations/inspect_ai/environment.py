"""Commands and files in one sample's sandbox."""

from __future__ import annotations

import contextlib
import errno
import posixpath
import shlex
from collections.abc import Iterator
from typing import Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
)

from cloche import (
    AsyncSandbox,
    ClocheError,
    InvalidArgumentError,
    ProgramNotRunnableError,
    SandboxNotFoundError,
)
from cloche.integrations.frameworks import commands, user_files
from cloche.integrations.inspect_ai.config import ClocheConfig


class SampleEnvironment(SandboxEnvironment):
    """`sandbox` is Cloche's own, for a solver that wants to fork it or take a snapshot."""

    def __init__(self, sandbox: AsyncSandbox, config: ClocheConfig | None = None) -> None:
        super().__init__()
        self.sandbox, self._config = sandbox, config or ClocheConfig()

    def default_polling_interval(self) -> float:
        return 0.2

    def _as(self, user: str | None, cwd: str | None = None) -> dict[str, str | None]:
        home = self._config.cwd
        cwd = posixpath.join(home, cwd) if home and cwd else cwd or home
        return {"user": user or self._config.user, "cwd": cwd}

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        """A time-out is always the command's own, so none is retried. No local process runs."""
        output = commands.Tails(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE)
        stdin = input.encode() if isinstance(input, str) else input
        options = {"env": env, "timeout": timeout, **self._as(user, cwd)}
        with _in_inspects_terms():
            try:
                code, reason = await commands.run(
                    self.sandbox, cmd, output.add, stdin=stdin, **options
                )
            except commands.CANNOT_START as error:
                if _is_unknown_user(error):
                    raise
                denied = error.message.endswith("Permission denied")
                if denied and isinstance(error, ProgramNotRunnableError):
                    raise PermissionError(errno.EACCES, "Permission denied", cmd[0]) from None
                return ExecResult(False, commands.shell_status(error), "", error.message)
        if reason == "timeout":
            so_far = output.stdout.text + output.stderr.text
            message = f"Command timed out after {timeout} seconds"
            raise SandboxTimeoutError(message, so_far or None, reason="command")
        return ExecResult(code == 0, code, output.stdout.text, output.stderr.text)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        data = contents.encode() if isinstance(contents, str) else contents
        with _in_inspects_terms():
            await user_files.write(self.sandbox, _checked(file), data, **self._as(user))

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        data, limit = bytearray(), SandboxEnvironmentLimits.MAX_READ_FILE_SIZE

        async def take(piece: bytes) -> None:
            data.extend(piece)

        with _in_inspects_terms():
            await user_files.read(self.sandbox, _checked(file), take, limit + 1, **self._as(user))
        if len(data) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data.decode() if text else bytes(data)

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        try:
            await self.sandbox.refresh()
        except SandboxNotFoundError as error:
            raise ConnectionError(error.message) from None
        if self.sandbox.state == "failed":
            raise ConnectionError(f"the sandbox has ended: {self.sandbox.end_reason}")
        user = user or self._config.user
        words = ["cloche", "shell", self.sandbox.id, *(["--user", user] if user else [])]
        return SandboxConnection(type="cloche", command=shlex.join(words))


def _checked(path: str) -> str:
    if "\0" in path:
        raise FileNotFoundError(errno.ENOENT, "No file's name has a NUL", path)
    return path


def _is_unknown_user(error: ClocheError) -> bool:
    beginnings = ("the sandbox has no user ", "the sandbox has no group ")
    return isinstance(error, InvalidArgumentError) and error.message.startswith(beginnings)


@contextlib.contextmanager
def _in_inspects_terms() -> Iterator[None]:
    try:
        yield
    except ClocheError as error:
        if _is_unknown_user(error):
            raise SandboxUserUnsupportedError(error.message) from error
        raise SandboxUnavailableError(str(error)) from error
