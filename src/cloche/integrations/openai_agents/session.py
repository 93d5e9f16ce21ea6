"""One sandbox, as the SDK's session."""

from __future__ import annotations

import asyncio
import contextlib
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from agents.sandbox.errors import ExecTimeoutError, ExecTransportError
from agents.sandbox.session import BaseSandboxSession, pty_types
from agents.sandbox.session.pty_types import PtyExecUpdate
from agents.sandbox.types import ExecResult, ExposedPortEndpoint, User

from cloche import (
    AsyncForward,
    AsyncSandbox,
    ClocheError,
    SandboxNotFoundError,
    UnsupportedError,
    WrongStateError,
)
from cloche.client.runners import AsyncRunner
from cloche.integrations.frameworks import commands, sandboxes
from cloche.integrations.openai_agents import workspace
from cloche.integrations.openai_agents.state import ClocheSandboxSessionState
from cloche.integrations.openai_agents.terminals import MAX_OUTPUT, Terminals

Who: TypeAlias = str | User | None
Shell = bool | list[str]


class ClocheSandboxSession(BaseSandboxSession):
    """With no user it acts as root, since the SDK sets up accounts and owners that way."""

    state: ClocheSandboxSessionState

    def __init__(self, state: ClocheSandboxSessionState) -> None:
        self.state = state
        self._box: AsyncSandbox | None = None
        self._terminals, self._forwarding = Terminals(), asyncio.Lock()
        self._forwards: dict[int, AsyncForward] = {}

    @property
    def sandbox(self) -> AsyncSandbox:
        if self._box is None:
            raise WrongStateError("the session has been shut down", "Start or resume it.")
        return self._box

    async def _ensure_backend_started(self) -> None:
        state = self.state
        refused = [f"the mount at {path}" for _, path in state.manifest.mount_targets()]
        refused += [
            f"the host_path of {grant.path}"
            for grant in state.manifest.extra_path_grants
            if grant.host_path is not None
        ]
        if refused:
            raise UnsupportedError(f"Cloche can't honour {', or '.join(refused)}")
        if self._box is not None:
            return
        self._box = await self._former_sandbox()
        self._set_start_state_preserved(self._box is not None)
        if self._box is None:
            tags, options = {"session": str(state.session_id)}, state.options.create_options()
            async with sandboxes.being_made("openai-agents", tags, **options) as box:
                await box.files.mkdir(state.manifest.root, user="root")
            self._box, state.sandbox_id, state.workspace_root_ready = box, box.id, False

    async def _former_sandbox(self) -> AsyncSandbox | None:
        if self.state.sandbox_id:
            with contextlib.suppress(SandboxNotFoundError):
                box = await AsyncSandbox.get(self.state.sandbox_id)
                if box.tags.get("framework") != "openai-agents":
                    raise WrongStateError(f"{box.id} is no session's sandbox", "Check the state.")
                if box.state in ("paused", "stopped"):
                    await box.resume()
                if box.state not in ("failed", "deleting"):
                    return box
                await box.delete()
        return None

    async def _prepare_backend_workspace(self) -> None:
        await self.sandbox.files.mkdir(self.state.manifest.root, user="root")

    async def _shutdown_backend(self) -> None:
        while self._forwards:
            await self._forwards.popitem()[1].close()
        if self._box is not None:
            with contextlib.suppress(SandboxNotFoundError):
                keep = self.state.options.pause_on_exit and await self.running()
                await (self._box.pause() if keep else self._box.delete())
            self._box = None

    async def running(self) -> bool:
        """One that has fallen asleep counts, since any use wakes it."""
        if self._box is not None:
            with contextlib.suppress(SandboxNotFoundError):
                await self._box.refresh()
                return self._box.state not in ("failed", "deleting")
        return False

    async def _context(self, user: Who) -> dict[str, Any]:
        manifest = self.state.manifest
        env = await manifest.environment.resolve()
        return {"cwd": manifest.root, "env": env, "user": _name(user)}

    async def exec(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: Shell = True,
        user: Who = None,
    ) -> ExecResult:
        """The base class would change users with sudo, which an image may lack."""
        cmd = self._prepare_exec_command(*command, shell=shell, user=None)
        output, context = commands.Tails(MAX_OUTPUT), await self._context(user)
        with _as_transport_error(cmd):
            try:
                code, reason = await commands.run(
                    self.sandbox, cmd, output.add, timeout=timeout, **context
                )
            except commands.CANNOT_START as error:
                code = commands.shell_status(error)
                return ExecResult(stdout=b"", stderr=error.message.encode(), exit_code=code)
        if reason == "timeout":
            raise ExecTimeoutError(command=cmd, timeout_s=timeout)
        return ExecResult(stdout=output.stdout.data, stderr=output.stderr.data, exit_code=code)

    async def _exec_internal(
        self, *command: str | Path, timeout: float | None = None
    ) -> ExecResult:
        return await self.exec(*command, timeout=timeout, shell=False)

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: Shell = True,
        user: Who = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        cmd = self._prepare_exec_command(*command, shell=shell, user=None)
        context = await self._context(user)
        wanted = 10_000 if yield_time_s is None else int(yield_time_s * 1000)
        with _as_transport_error(cmd):
            try:
                number = await self._terminals.start(self.sandbox, cmd, tty, timeout, **context)
            except commands.CANNOT_START as error:
                return PtyExecUpdate(
                    None, error.message.encode(), commands.shell_status(error), None
                )
            wait = pty_types.clamp_pty_yield_time_ms(wanted)
            return await self._terminals.read(number, wait, max_output_tokens)

    async def pty_write_stdin(
        self,
        *,
        session_id: int,
        chars: str,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        wait = pty_types.resolve_pty_write_yield_time_ms(
            yield_time_ms=int((yield_time_s or 0) * 1000), input_empty=not chars
        )
        with _as_transport_error(["write_stdin"]):
            if chars:
                await self._terminals.write(session_id, chars)
            return await self._terminals.read(session_id, wait, max_output_tokens)

    async def pty_terminate_all(self) -> None:
        await self._terminals.end_all()

    async def _validate_path_access(self, path: Path | str, *, for_write: bool = False) -> Path:
        """Links are followed in the sandbox, so none leads out of the workspace."""
        checked: Path = await self._validate_remote_path_access(path, for_write=for_write)
        return checked

    async def read(self, path: Path, *, user: Who = None) -> io.IOBase:
        path = await self._validate_path_access(path)
        return await workspace.read(self.sandbox, path, _name(user))

    async def _read_bounded(self, path: Path, *, max_bytes: int) -> bytes:
        path = await self._validate_path_access(path)
        with await workspace.read(self.sandbox, path, "root", max_bytes) as file:
            return bytes(await AsyncRunner.blocking(file.read))

    async def write(self, path: Path, data: io.IOBase, *, user: Who = None) -> None:
        path = await self._validate_path_access(path, for_write=True)
        await workspace.write(self.sandbox, path, data, _name(user))

    async def persist_workspace(self) -> io.IOBase:
        root, skipped = self._workspace_root_path(), self._persist_workspace_skip_relpaths()
        return await workspace.pack(self.sandbox, root, skipped)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        await workspace.unpack(self.sandbox, self._workspace_root_path(), data)

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        """A port on this machine's loopback, wherever the server is."""
        async with self._forwarding:
            if port not in self._forwards:
                self._forwards[port] = await self.sandbox.ports.forward(port)
        forward = self._forwards[port]
        return ExposedPortEndpoint(host=forward.address, port=forward.port)


def _name(user: Who) -> str:
    return str(user.name if isinstance(user, User) else user or "root")


@contextlib.contextmanager
def _as_transport_error(cmd: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except ClocheError as error:
        raise ExecTransportError(command=cmd, cause=error, message=str(error)) from error
