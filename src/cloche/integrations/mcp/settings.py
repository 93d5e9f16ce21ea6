"""What the person who sets up the MCP server decides. No tool can change any of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs

from cloche.errors import InvalidArgumentError

TAG = "mcp"
_REPEATABLE = ("allow", "deny", "secret", "image", "template")
_SINGLE = ("scope", "network", "engine", "idle_timeout", "lifetime", "max_sandboxes")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The model has the sandboxes whose tag `mcp` is the `scope`, and no others."""

    scope: str = "default"
    network: Any = "packages"
    secrets: tuple[str, ...] = ()
    images: tuple[str, ...] = ()
    templates: tuple[str, ...] = ()
    engine: str | None = None
    idle_timeout: float | None = 900
    lifetime: float | None = None
    max_sandboxes: int = 16

    def environments(self) -> dict[str, dict[str, str]]:
        """What each starts from. The first is the default."""
        offered = {name: {"template": name} for name in self.templates}
        offered |= {name: {"image": name} for name in self.images}
        built_in = {"default": {"image": "default"}}
        built_in |= {name: {"template": name} for name in ("datascience", "browser", "desktop")}
        return offered | {name: it for name, it in built_in.items() if name not in offered}

    def for_a_create(self) -> dict[str, object]:
        """The network and the secrets are always said, or a template would bring its own."""
        terms = {"network": self.network, "secrets": list(self.secrets), "engine": self.engine}
        upkeep = {"idle_timeout": self.idle_timeout, "lifetime": self.lifetime}
        return {**terms, **upkeep, "tags": {TAG: self.scope}}

    @classmethod
    def from_query(cls, query: str) -> Settings:
        given = parse_qs(query, keep_blank_values=True)
        if unknown := given.keys() - {*_REPEATABLE, *_SINGLE}:
            hint = f"This route takes {', '.join(sorted(_REPEATABLE + _SINGLE))}."
            raise InvalidArgumentError(f"{min(unknown)[:80]!r} is not a query parameter", hint)
        if twice := [name for name in _SINGLE if len(given.get(name, ())) > 1]:
            raise InvalidArgumentError(f"{twice[0]} is given twice")
        values: dict[str, Any] = {name: given[name][0] for name in _SINGLE if name in given}
        for name in values.keys() & {"idle_timeout", "lifetime", "max_sandboxes"}:
            values[name] = _number(name, values[name])
        if "allow" in given or "deny" in given:
            base = values.get("network", "packages").lower()
            allowed = [base] * (base != "none") + given.get("allow", [])
            values["network"] = {"allow": allowed, "deny": given.get("deny", [])}
        values |= {
            f"{name}s": tuple(given.get(name, ())) for name in ("secret", "image", "template")
        }
        return cls(**values)


def _number(name: str, text: str) -> int | None:
    if text.lower() == "none" and name != "max_sandboxes":
        return None
    if text.isascii() and text.isdecimal() and len(text) < 11 and int(text):
        return int(text)
    raise InvalidArgumentError(f"{name} must be a whole number above 0, and not {text[:80]!r}")
