"""The variables that both a client and a server read."""

from __future__ import annotations

import os


def emulation_is_allowed() -> bool:
    return os.environ.get("CLOCHE_ALLOW_EMULATION", "").strip().lower() in ("1", "true", "yes")
