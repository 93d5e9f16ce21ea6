"""cp."""

import contextlib
import os
import posixpath
import re
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from cloche import InvalidArgumentError, PathNotFoundError, Sandbox

app = typer.Typer()
_IN_SANDBOX = re.compile(r"([A-Za-z0-9][A-Za-z0-9._-]*):(.*)", re.DOTALL)


def _split(word: str) -> tuple[str | None, str]:
    found = _IN_SANDBOX.fullmatch(word)
    return (
        (found[1], found[2] or ".") if found and not os.path.splitdrive(word)[0] else (None, word)
    )


def _last_name(path: str) -> str:
    """Taken from what the user typed, never from the guest. Empty for `folder/.` and the like."""
    name = posixpath.basename(path.replace(os.sep, "/").rstrip("/"))
    return "" if name in (".", "..", "~") else name


@app.command()
def cp(
    source: Annotated[str, Argument(help="A local path, or BOX:PATH.")],
    destination: Annotated[str, Argument(help="BOX:PATH, or a local path.")],
) -> None:
    """Copy a file or a folder into or out of a sandbox, as `cp -r` would."""
    (from_box, source), (to_box, destination) = _split(source), _split(destination)
    name, into = _last_name(source), destination.endswith(("/", os.sep))
    if to_box and not from_box:
        files = Sandbox.get(to_box).files
        with contextlib.suppress(PathNotFoundError):
            into = into or files.stat(destination, follow=True).kind == "directory"
        files.upload(source, posixpath.join(destination, name) if into else destination)
    elif from_box and not to_box:
        into = into or os.path.isdir(destination)
        Sandbox.get(from_box).files.download(
            source, Path(destination, name) if into else destination
        )
    else:
        raise InvalidArgumentError(
            "exactly one of the two paths must be in a sandbox",
            "Write that one as BOX:PATH, and a local name that has a colon as ./NAME.",
        )
