"""A backend for LangChain's deepagents."""

from __future__ import annotations

import contextlib
from typing import Any

from cloche.integrations.frameworks.extras import require

require("deepagents", extra="deepagents", python="3.11")

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from cloche import AsyncSandbox, Chunk, ClocheError, InvalidArgumentError, Sandbox
from cloche.client._async.connection import AsyncConnection
from cloche.client._sync.connection import Connection
from cloche.integrations.frameworks import commands, user_files

__all__ = ["ClocheSandbox"]

_MAX_OUTPUT, _MAX_DOWNLOAD = 10 << 20, 100 << 20
_FILE_ERRORS = {
    FileNotFoundError: "file_not_found",
    PermissionError: "permission_denied",
    IsADirectoryError: "is_directory",
    NotADirectoryError: "invalid_path",
}
_ENDINGS = {
    "timeout": "timed out",
    "out_of_memory": "ran out of memory",
    "process_limit": "started too many processes",
}


class ClocheSandbox(BaseSandbox):
    """Works in a sandbox that stays the caller's to delete, with the rights of `user`.

    `timeout` is in seconds, for each command that is given none.
    """

    def __init__(
        self,
        sandbox: Sandbox | AsyncSandbox,
        *,
        user: str | None = None,
        cwd: str | None = None,
        timeout: float | None = None,
    ) -> None:
        # An agent may be run either way, whichever form of the SDK made its sandbox.
        endpoint, info = sandbox._connection.endpoint, sandbox._info
        self._box = Sandbox(Connection(endpoint), info)
        self._async_box = AsyncSandbox(AsyncConnection(endpoint), info)
        self._user, self._cwd, self._timeout = user, cwd, timeout

    @property
    def id(self) -> str:
        return self._box.id

    def _request(self, command: str, timeout: int | None) -> dict[str, Any]:
        """To deepagents, a time-out of 0 is none."""
        seconds = (self._timeout if timeout is None else timeout) or None
        # One pipe keeps the two streams in order.
        cmd = f"exec 2>&1; {command}"
        return {"cmd": cmd, "user": self._user, "cwd": self._cwd, "timeout": seconds}

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        output = commands.Tail(_MAX_OUTPUT)
        try:
            process = self._box.start(**self._request(command, timeout))
        except commands.CANNOT_START as error:
            return ExecuteResponse(error.message, commands.shell_status(error))
        try:
            for chunk in process.output():
                output.add(chunk)
        except KeyboardInterrupt:
            with contextlib.suppress(ClocheError):
                process.kill()
            raise
        return _response(output, process.exit_code, process.end_reason)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        output = commands.Tail(_MAX_OUTPUT)

        async def take(chunk: Chunk) -> None:
            output.add(chunk)

        try:
            end = await commands.run(self._async_box, take=take, **self._request(command, timeout))
        except commands.CANNOT_START as error:
            return ExecuteResponse(error.message, commands.shell_status(error))
        return _response(output, *end)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [
            FileUploadResponse(path, self._transfer(path, user_files.writer(path), data)[1])
            for path, data in files
        ]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [
            FileDownloadResponse(
                path, *self._transfer(path, user_files.reader(path, _MAX_DOWNLOAD + 1), None)
            )
            for path in paths
        ]

    def _transfer(
        self, path: str, cmd: list[str], data: bytes | None
    ) -> tuple[bytes | None, str | None]:
        """The content or the error: one file's failure must not stop the others."""
        if not path.startswith("/") or "\0" in path:
            return None, "invalid_path"
        try:
            result = self._box.run(cmd, user=self._user, stdin=data)
        except InvalidArgumentError as refusal:
            return None, refusal.message
        if result.exit_code:
            error = user_files.failure(path, result.stderr or result.end_reason)
            return None, _FILE_ERRORS.get(type(error), error.strerror)
        if result.truncated or len(result.stdout_bytes) > _MAX_DOWNLOAD:
            return None, f"the file is over {_MAX_DOWNLOAD >> 20} MiB"
        return result.stdout_bytes, None


def _response(output: commands.Tail, exit_code: int | None, reason: str | None) -> ExecuteResponse:
    note = f"\n[The command {_ENDINGS[reason]}, and was killed.]" if reason in _ENDINGS else ""
    return ExecuteResponse(output.text + note, exit_code, output.truncated)
