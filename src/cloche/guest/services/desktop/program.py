"""Hands over to scripts/, on the image's own Python, which has Pillow and python-xlib."""

from __future__ import annotations

import os

_PYTHON = "/usr/bin/python3"
# Debian's packages alone: what the user installs with pip must not change these.
_START = (
    "import sys; sys.path += [sys.argv[1], '/usr/lib/python3/dist-packages'];"
    "from scripts.main import main; main()"
)


def main(arguments: list[str]) -> None:
    # Not named python, so that `pkill -f python` in a sandbox spares the screen.
    folder = os.path.dirname(__file__)
    os.execv(_PYTHON, ["cloche-desktop", "-I", "-S", "-B", "-X", "utf8", "-c", _START, folder])
