"""Tools that run things. Their docstrings are what the model reads."""

import contextlib
from typing import Annotated, Literal

import anyio
from mcp.types import ImageContent
from pydantic import Field

from cloche.errors import ClocheError, WaitTimeoutError
from cloche.executions import Execution
from cloche.integrations.mcp.replies import FOLDER, Box, images, new_path, shortened
from cloche.integrations.mcp.workspace import sandbox_named

Timeout = Annotated[float, Field(gt=0, le=86_400, description="Seconds until it is stopped.")]
_FIRST_MOMENTS = 1


def _joined(stdout: str, stderr: str, *endings: str | None) -> str:
    parts = (stdout, stderr and f"[stderr]\n{stderr}", *endings)
    return "\n".join(part.removesuffix("\n") for part in parts if part)


async def run_command(
    sandbox: Box,
    command: Annotated[str, Field(description="A shell line, or several.")],
    cwd: Annotated[str, Field(description="The folder to run in. By default, home.")] = "",
    timeout: Timeout = 120,
    background: Annotated[
        bool, Field(description="Leave it running, as for a server. It has no time-out.")
    ] = False,
) -> str:
    """Run a shell command in the sandbox, and get its output and exit code.

    Each command has a new shell and no input. sudo works. Install with pip, npm or apt-get.
    """
    box = await sandbox_named(sandbox)
    if background:
        line = f"mkdir -p {FOLDER}; exec >{(log := new_path())} 2>&1\n{command}"
        process = await box.start(line, cwd=cwd or None)
        with contextlib.suppress(WaitTimeoutError):
            code = (await process.wait(_FIRST_MOMENTS)).exit_code
            return f"It ended at once, with exit code {code}. Its output is in {log}."
        return f"It is running, as process {process.pid}. Its output goes to {log}."
    process = await box.start(command, cwd=cwd or None, timeout=timeout)
    try:
        done = await process.wait()
    except anyio.get_cancelled_exc_class():
        with anyio.CancelScope(shield=True), contextlib.suppress(ClocheError):
            await process.kill()
        raise
    how = "" if done.end_reason == "exited" else f": {done.end_reason}"
    lost = "[The output's beginning was over the limit, and is lost.]" * done.truncated
    ending = f"[exit code {done.exit_code}{how}]"
    return await shortened(box, _joined(done.stdout, done.stderr, lost, ending))


async def run_code(
    sandbox: Box,
    code: str,
    language: Literal["python", "javascript", "shell"] = "python",
    timeout: Timeout = 120,
    restart: Annotated[bool, Field(description="First throw away its variables.")] = False,
) -> list[str | ImageContent]:
    """Run code in an interpreter whose variables, imports and directory last between calls.

    You get what it prints, the value of its last expression, and its plots as images. Python is
    IPython, so `%pip install x` works. For pandas and matplotlib, use a `datascience` sandbox.
    """
    box = await sandbox_named(sandbox)
    if restart:
        for context in await box.contexts.list():
            if context.name == language:
                await context.restart()
    try:
        done = await box.run_code(code, language, timeout=timeout)
    except anyio.get_cancelled_exc_class():
        with anyio.CancelScope(shield=True), contextlib.suppress(ClocheError):
            await (await box.contexts.get(language)).interrupt()
        raise
    pictures = [data for each in done.results if (data := each.png or each.jpeg)]
    text = _joined(done.stdout, done.stderr, *_endings(done)) or "[no output]"
    return [await shortened(box, text), *images(pictures)]


def _endings(done: Execution) -> list[str | None]:
    error = done.error
    return [
        *(each.markdown or (not each.png and each.svg) or each.text for each in done.results),
        done.restart_reason and f"[Earlier variables are gone: {done.restart_reason}]",
        "[Some output was over the limit, and is lost.]" * done.truncated,
        f"{error.traceback}\n[{error.name}: {error.value}]".lstrip() if error else None,
        None if done.exit_code is None else f"[exit code {done.exit_code}]",
    ]


async def preview_url(
    sandbox: Box, port: Annotated[int, Field(ge=1, le=65535)], path: str = "/"
) -> str:
    """Get a private link at which the user's browser can open a web server in the sandbox.

    Start the server first, with run_command(background=true). The link is good for a day.
    """
    box = await sandbox_named(sandbox)
    await box.wait_for_port(port, timeout=20)
    return await box.url(port, path=path)
