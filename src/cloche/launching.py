"""How to run this very installation's command line, wherever its script is."""

from __future__ import annotations

import sys
from pathlib import Path

# With `-m`, or a plain `-c`, a file in the working folder could stand in for any module.
_PROGRAM = "import sys; sys.path[0] = sys.argv.pop(1); from cloche.cli.main import main; main()"


def own_command(*words: str) -> list[str]:
    return [sys.executable, "-c", _PROGRAM, str(Path(__file__).parents[1]), *words]
