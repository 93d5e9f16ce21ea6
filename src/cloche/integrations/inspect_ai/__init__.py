"""A sandbox provider for Inspect AI. Inspect loads it by itself, as `sandbox="cloche"`."""

from cloche.integrations.frameworks.extras import require

require("inspect_ai", extra="inspect", python="3.11")

from cloche.integrations.inspect_ai.config import ClocheConfig
from cloche.integrations.inspect_ai.provider import ClocheSandboxEnvironment

__all__ = ["ClocheConfig", "ClocheSandboxEnvironment"]
