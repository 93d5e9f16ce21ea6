"""Puts the tools together, and serves them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import ToolAnnotations
from starlette.types import Receive, Scope, Send

from cloche.errors import ClocheError
from cloche.integrations.mcp import browser, desktop, files, machines, running
from cloche.integrations.mcp.replies import sendable
from cloche.integrations.mcp.workspace import Workspace, current
from cloche.version import __version__

Tool = Callable[..., Awaitable[Any]]
_MAX_BODY = 8 << 20
_INSTRUCTIONS = (
    "Linux sandboxes, isolated from the user's machine and its files. Call create_sandbox once, "
    "and give its id to the other tools. Take a snapshot before a risky step. The user sets what "
    "a sandbox may reach on the network: if a host is refused, tell them which."
)
_READS = ToolAnnotations(read_only_hint=True, destructive_hint=False, open_world_hint=False)
_ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
_DESTROYS = ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False)
_RUNS = ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=True)
_TOOLS: dict[Tool, ToolAnnotations] = {
    machines.create_sandbox: _ADDS,
    machines.list_sandboxes: _READS,
    running.run_command: _RUNS,
    running.run_code: _RUNS,
    files.read_file: _READS,
    files.write_file: _DESTROYS,
    files.edit_file: _DESTROYS,
    files.list_files: _READS,
    running.preview_url: _ADDS,
    desktop.computer: _RUNS,
    desktop.launch_app: _RUNS,
    desktop.list_windows: _ADDS,
    desktop.live_view: _ADDS,
    browser.browser_goto: _RUNS,
    browser.browser_read: _READS,
    browser.browser_screenshot: _READS,
    browser.browser_click: _RUNS,
    browser.browser_fill: _RUNS,
    browser.browser_evaluate: _RUNS,
    browser.browser_dialog: _RUNS,
    browser.browser_tabs: _DESTROYS,
    machines.snapshot: _ADDS,
    machines.fork: _ADDS,
    machines.diff: _READS,
    machines.rewind: _DESTROYS,
    machines.delete_sandbox: _DESTROYS,
}


class _Server(MCPServer[Any]):
    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        """The SDK would pass over a `network` that the model gave, and let it think it had one."""
        for tool in (each for each in _TOOLS if each.__name__ == name):
            known = inspect.signature(tool).parameters.keys() - {"ctx"}
            if unknown := arguments.keys() - known:
                raise ToolError(f"{name} has no argument {min(unknown)[:80]!a}")
        return await super().call_tool(name, arguments, context)


def _for_a_model(tool: Tool) -> Tool:
    @functools.wraps(tool)
    async def call(**arguments: Any) -> list[object]:
        try:
            reply = await tool(**arguments)
        except ClocheError as error:
            raise ToolError(sendable(f"{error.message}. {error.hint}")) from None
        parts = reply if isinstance(reply, list) else [reply]
        return [sendable(part) if isinstance(part, str) else part for part in parts]

    return call


@functools.lru_cache(16)
def _server(environments: tuple[str, ...]) -> _Server:
    made = _Server("cloche", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING")
    for tool, hints in _TOOLS.items():
        text = inspect.getdoc(tool) or ""
        if tool is machines.create_sandbox:
            text += f"\nThe environments, with the default first: {', '.join(environments)}."
        made.add_tool(
            _for_a_model(tool), description=text, annotations=hints, structured_output=False
        )
    return made


def _server_for(workspace: Workspace) -> _Server:
    current.set(workspace)
    return _server(tuple(workspace.settings.environments()))


async def serve_stdio(workspace: Workspace) -> None:
    await _server_for(workspace).run_stdio_async()


async def serve_request(workspace: Workspace, scope: Scope, receive: Receive, send: Send) -> None:
    """It keeps no session, so nothing outlasts the request, and a restart loses nothing."""
    server = _server_for(workspace)
    # The API's key is what keeps a web page out, whichever name it came by.
    any_host = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    server.streamable_http_app(
        stateless_http=True, transport_security=any_host, max_request_body_size=_MAX_BODY
    )
    async with (manager := server.session_manager).run():
        await manager.handle_request(scope, receive, send)
