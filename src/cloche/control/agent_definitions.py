"""How to start a coding agent, and the agents that are built in."""

from __future__ import annotations

from typing import Annotated

from pydantic import BeforeValidator, Field

from cloche.control.lifecycle_options import Strict
from cloche.control.options import Environment, SystemText
from cloche.control.secret_options import SecretName
from cloche.network.secrets.usage import HostRule

_Argv = list[SystemText]
_Short = Annotated[str, Field(max_length=200)]
Options = Annotated[
    dict[_Short, _Short], Field(max_length=32, description="The agent's own, such as `model`.")
]


class Key(Strict):
    """How its secret is usually set. This is for the error that says to set it."""

    hosts: list[HostRule] = Field([], max_length=64)
    header: str | None = Field(None, max_length=1024, pattern=r"^[ -~]+$")


def _hosts_alone(value: object) -> object:
    value = [value] if isinstance(value, str) else value
    return {"hosts": value} if isinstance(value, list) else value


class Definition(Strict):
    command: _Argv = Field(
        min_length=1, max_length=100, description="It speaks ACP on standard input and output."
    )
    terminal: _Argv | None = Field(
        None, min_length=1, max_length=100, description="Its own interface, for a person."
    )
    image: str | None = Field(None, max_length=4096, description="One that has it.")
    keys: dict[SecretName, Annotated[Key, BeforeValidator(_hosts_alone)]] = Field(
        {},
        max_length=16,
        description="It needs one of these secrets. Hosts alone will do for each.",
    )
    env: Environment = Field({})
    options: Options = Field({})
    auth_method: str | None = Field(None, max_length=200, description="For ACP's `authenticate`.")


def _key(secret: str, *hosts: str, header: str = "Authorization: Bearer {}") -> dict[str, Key]:
    return {secret: Key(hosts=list(hosts), header=header)}


_ANTHROPIC = _key("ANTHROPIC_API_KEY", "api.anthropic.com", header="X-Api-Key")
_OPENAI = _key("OPENAI_API_KEY", "api.openai.com")
_GEMINI = _key("GEMINI_API_KEY", "generativelanguage.googleapis.com", header="X-Goog-Api-Key")
_ANY = _ANTHROPIC | _OPENAI | _key("OPENROUTER_API_KEY", "openrouter.ai")
# It takes only what looks like a token, so the gateway must set the header whole.
_COPILOT = ["env", "COPILOT_GITHUB_TOKEN=github_pat_in_the_gateway", "copilot"]
# Its terminal reads a key from a file of its own, and not from the environment.
_CODEX = "printenv OPENAI_API_KEY | codex login --with-api-key >/dev/null 2>&1"

BUILT_IN = {
    "claude-code": Definition(
        command=["claude-agent-acp"],
        terminal=["claude"],
        image="agents",
        keys=_ANTHROPIC | _key("CLAUDE_CODE_OAUTH_TOKEN", "api.anthropic.com"),
        env={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        # In its own first choice it asks its makers' service for leave, and not its client.
        options={"mode": "default"},
    ),
    "codex": Definition(
        command=["codex-acp"],
        terminal=["sh", "-c", f"{_CODEX}; exec codex --sandbox danger-full-access"],
        image="agents",
        keys=_OPENAI,
        # Its own sandbox, inside this one, does not start under gVisor.
        env={"INITIAL_AGENT_MODE": "agent-full-access"},
        auth_method="api-key",
    ),
    "copilot": Definition(
        command=[*_COPILOT, "--acp"],
        terminal=_COPILOT,
        image="agents",
        keys=_key("COPILOT_GITHUB_TOKEN", "api.github.com", "*.githubcopilot.com"),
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
        # Or it would choose its makers' own service, whichever key it had.
        env={
            "OPENCODE_CONFIG_CONTENT": '{"disabled_providers": ["opencode"]}',
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
        },
    ),
    "pi": Definition(command=["pi-acp"], terminal=["pi"], image="agents", keys=_ANY | _GEMINI),
}
