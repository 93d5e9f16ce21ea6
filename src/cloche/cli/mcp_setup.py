"""What each MCP client needs in order to start `cloche mcp`."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping

from cloche import InvalidArgumentError

PLACES = {
    "claude-code": "Run this",
    "claude-desktop": "Add this to claude_desktop_config.json",
    "codex": "Add this to ~/.codex/config.toml",
    "copilot": "Add this to ~/.copilot/mcp-config.json",
    "cursor": "Add this to ~/.cursor/mcp.json",
    "gemini": "Add this to ~/.gemini/settings.json",
    "opencode": "Add this to ~/.config/opencode/opencode.json",
    "vscode": "Add this to .vscode/mcp.json",
}


def text_for(client: str, argv: list[str], env: dict[str, str]) -> str:
    usual = {"command": argv[0], "args": argv[1:], "env": env}
    if client == "claude-code":
        return shlex.join(["claude", "mcp", "add-json", "cloche", json.dumps(usual)])
    if client == "codex":
        lines = ["[mcp_servers.cloche]", *_toml({"command": argv[0], "args": argv[1:]})]
        return "\n".join(lines + ["", "[mcp_servers.cloche.env]", *_toml(env)] * bool(env))
    if client not in PLACES:
        hint = f"Choose from {', '.join(PLACES)}. Most others read what `cursor` does."
        raise InvalidArgumentError(f"there is no set-up for {client!r}", hint)
    key, entry = {
        "copilot": ("mcpServers", {"type": "local", **usual, "tools": ["*"]}),
        "opencode": ("mcp", {"type": "local", "command": argv, "environment": env}),
        "vscode": ("servers", {"type": "stdio", **usual}),
    }.get(client, ("mcpServers", usual))
    return json.dumps({key: {"cloche": entry}}, indent=2)


def _toml(values: Mapping[str, object]) -> list[str]:
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
