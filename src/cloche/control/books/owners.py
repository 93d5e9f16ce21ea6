"""Whom a sandbox's use counts against."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Owner:
    team_id: str
    key_id: str | None
    name: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)

    @property
    def holders(self) -> tuple[str, str | None]:
        """The ids of those that can have limits."""
        return self.team_id, self.key_id
