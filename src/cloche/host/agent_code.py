"""The agent as it is sent to a cold machine: see guest/boot.py."""

from __future__ import annotations

import hashlib
import json
from functools import cache
from pathlib import Path

from cloche.images import runtime
from cloche.system.architectures import Architecture

_PACKAGE = Path(__file__).parent.parent


@cache
def argv(architecture: Architecture | None = None) -> tuple[str, ...]:
    python = runtime.python(architecture=architecture)
    return (*python, "-c", (_PACKAGE / "guest/boot.py").read_text(), *python)


@cache
def preamble() -> bytes:
    sources = {"cloche/__init__.py": "", "start.py": (_PACKAGE / "guest/start.py").read_text()}
    kinds = ("guest/**/*.py", "guest/**/scripts/*.*", "wire/*.py")
    for path in sorted({path for kind in kinds for path in _PACKAGE.glob(kind)}):
        sources[f"cloche/{path.relative_to(_PACKAGE)}"] = path.read_text()
    body = json.dumps(sources).encode()
    return b"%010d%s" % (len(body), body)


@cache
def digest() -> str:
    return hashlib.sha256(preamble()).hexdigest()
