"""Which of the host's folders a sandbox may mount."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from cloche.config import MountSettings
from cloche.engines.interface import HostFolder
from cloche.errors import InvalidArgumentError, PathNotFoundError, UnsupportedError


def _on_the_way_to(path: Path, links_left: int = 8) -> Iterator[Path]:
    """The folders that a name is looked up in. Whoever can write to one can move the path."""
    for each in (path, *path.parents):
        yield each.parent.resolve()
        if links_left and each.is_symlink():
            yield from _on_the_way_to(each.parent / os.readlink(each), links_left - 1)


class Folders:
    def __init__(self, settings: MountSettings, home: Path) -> None:
        self._settings, self._home = settings, home.resolve()

    def check(self, text: str, read_only: bool) -> HostFolder:
        """Asked each time that a machine starts, since the engine opens the path anew."""
        listed = self._settings.writable
        writable = [each.resolve() for each in listed if not set(listed) & set(each.parents)]
        allowed = [
            each.resolve()
            for each in (*listed, *self._settings.read_only * read_only)
            if not any(it.is_relative_to(top) for it in _on_the_way_to(each) for top in writable)
        ]
        path = Path(os.path.realpath(text))
        if not os.path.isabs(text) or not any(map(path.is_relative_to, allowed)):
            key = "read_only" if read_only else "writable"
            raise UnsupportedError(
                f"the operator does not allow the host folder {text!r}"
                + " to be written to" * (not read_only),
                f"List its absolute path in mounts.{key} in config.toml.",
            )
        if os.geteuid():
            hint = "Use a volume, or upload the files."
            raise UnsupportedError("only a server that runs as root can mount a host folder", hint)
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
