"""Which of the host's folders a sandbox may mount."""

from __future__ import annotations

import os
from pathlib import Path

from cloche.config import MountSettings
from cloche.engines.interface import HostFolder
from cloche.errors import InvalidArgumentError, PathNotFoundError, UnsupportedError


class Folders:
    def __init__(self, settings: MountSettings, home: Path) -> None:
        self._settings, self._home = settings, home.resolve()

    def check(self, text: str, read_only: bool) -> HostFolder:
        """Asked each time that a machine starts, since the engine opens the path anew."""
        writable = [each.resolve() for each in self._settings.writable]
        allowed = [*writable, *(each.resolve() for each in self._settings.read_only if read_only)]
        path = Path(os.path.realpath(text))
        if not os.path.isabs(text) or not any(map(path.is_relative_to, allowed)):
            key = "read_only" if read_only else "writable"
            raise UnsupportedError(
                f"the operator does not allow the host folder {text!r}"
                + " to be written to" * (not read_only),
                f"List its absolute path in mounts.{key} in config.toml.",
            )
        # A sandbox could put a link in its place between this check and the engine's use.
        if above := next((each for each in writable if each in path.parents), None):
            raise InvalidArgumentError(
                f"{text!r} is inside a folder that sandboxes can write to", f"Mount {above} whole."
            )
        if path.is_relative_to(self._home) or self._home.is_relative_to(path):
            raise InvalidArgumentError(f"{text!r} would show CLOCHE_HOME, which holds keys")
        if not path.is_dir():
            raise PathNotFoundError(f"the server's host has no folder {text!r}", "Check the path.")
        return HostFolder(path, read_only)
