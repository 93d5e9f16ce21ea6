"""How to start a coding agent, and the agents that are built in."""

from __future__ import annotations

from pydantic import Field

from cloche.control.lifecycle_options import Strict
from cloche.control.options import Environment, SystemText
from cloche.control.secret_options import SecretName
from cloche.network.secrets.usage import HostRule

_Argv = list[SystemText]


class Definition(Strict):
    command: _Argv = Field(
        min_length=1, max_length=100, description="It speaks ACP on standard input and output."
    )
    terminal: _Argv | None = Field(
        None, min_length=1, max_length=100, description="Its own interface, for a person."
    )
    image: str | None = Field(None, max_length=4096, description="One that has it.")
    keys: dict[SecretName, list[HostRule]] = Field(
        {}, max_length=16, description="It needs one of these secrets. Each has its usual hosts."
    )
    env: Environment = Field({})
    auth_method: str | None = Field(None, max_length=200, description="For ACP's `authenticate`.")


_ANTHROPIC = {"ANTHROPIC_API_KEY": ["api.anthropic.com"]}
_OPENAI = {"OPENAI_API_KEY": ["api.openai.com"]}
_GEMINI = {"GEMINI_API_KEY": ["generativelanguage.googleapis.com"]}
_ANY = _ANTHROPIC | _OPENAI | {"OPENROUTER_API_KEY": ["openrouter.ai"]} | _GEMINI

BUILT_IN = {
    "claude-code": Definition(
        command=["claude-agent-acp"],
        terminal=["claude"],
        image="agents",
        keys=_ANTHROPIC | {"CLAUDE_CODE_OAUTH_TOKEN": ["api.anthropic.com"]},
        env={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
    ),
    "codex": Definition(
        command=["codex-acp"],
        terminal=["codex"],
        image="agents",
        keys=_OPENAI,
        auth_method="api-key",
    ),
    "copilot": Definition(
        command=["copilot", "--acp"],
        terminal=["copilot"],
        image="agents",
        keys={"COPILOT_GITHUB_TOKEN": ["api.github.com", "*.githubcopilot.com"]},
        env={"COPILOT_AUTO_UPDATE": "false"},
    ),
    "gemini": Definition(
        command=["gemini", "--acp"],
        terminal=["gemini"],
        image="agents",
        keys=_GEMINI,
        env={"GEMINI_CLI_TRUST_WORKSPACE": "true"},
        auth_method="gemini-api-key",
    ),
    "opencode": Definition(
        command=["opencode", "acp"],
        terminal=["opencode"],
        image="agents",
        keys=_ANY,
        env={"OPENCODE_DISABLE_AUTOUPDATE": "1"},
    ),
    "pi": Definition(command=["pi-acp"], terminal=["pi"], image="agents", keys=_ANY),
}
