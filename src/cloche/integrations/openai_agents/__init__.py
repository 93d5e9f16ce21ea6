"""A sandbox client for the OpenAI Agents SDK."""

from cloche.integrations.frameworks.extras import require

require("agents", extra="openai-agents", python="3.10")

from cloche.integrations.openai_agents.client import ClocheSandboxClient
from cloche.integrations.openai_agents.session import ClocheSandboxSession
from cloche.integrations.openai_agents.state import (
    ClocheSandboxClientOptions,
    ClocheSandboxSessionState,
)

__all__ = [
    "ClocheSandboxClient",
    "ClocheSandboxClientOptions",
    "ClocheSandboxSession",
    "ClocheSandboxSessionState",
]
