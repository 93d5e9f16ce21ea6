"""screenshot and view."""

import sys
import time
import webbrowser
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cloche import FileError, InvalidArgumentError, Sandbox
from cloche.cli import options as flags
from cloche.cli.display import print_json, write

app = typer.Typer()
_FORMATS = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg"}
Scale = Annotated[float | None, Option(help="0.5 is half as wide and half as high.")]
Picture = Annotated[
    str | None,
    Argument(help="A .png or .jpg file, or - for standard output. By default, a new name."),
]


def numbers_in(text: str, form: str) -> list[int]:
    try:
        if len(found := [int(each) for each in text.split(",")]) == form.count(",") + 1:
            return found
    except ValueError:
        pass
    raise InvalidArgumentError(f"{text!r} is not {form}", "Give whole numbers of pixels.")


def format_of(file: str | None) -> str:
    if not (found := "png" if file in (None, "-") else _FORMATS.get(Path(file).suffix.lower())):
        raise InvalidArgumentError(
            f"{file!r} names no kind of picture", "End it with .png or .jpg."
        )
    return found


def save(data: bytes, file: str | None, as_json: bool) -> None:
    if file == "-" and not (as_json or sys.stdout.isatty()):
        return write("stdout", data)
    if file == "-":
        raise InvalidArgumentError("a picture can't go to a terminal or in JSON", "Name a file.")
    path = Path(file or f"screenshot-{time.strftime('%Y%m%d-%H%M%S')}-{time.time_ns() % 1000}.png")
    try:
        path.write_bytes(data)
    except OSError as error:
        raise FileError(f"{path} can't be written: {error.strerror}") from None
    return print_json({"path": str(path), "size": len(data)}) if as_json else print(path)


@app.command()
def screenshot(
    sandbox: flags.Box,
    file: Picture = None,
    region: Annotated[str | None, Option(help="X,Y,WIDTH,HEIGHT.")] = None,
    page: Annotated[bool, Option("--page", help="The browser's page alone.")] = False,
    full_page: Annotated[bool, Option("--full-page", help="All of the page, top to end.")] = False,
    scale: Scale = None,
    quality: Annotated[int | None, Option(help="Of a JPEG, from 1 to 100.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Save a picture of a sandbox's screen."""
    kind, part = format_of(file), numbers_in(region, "X,Y,WIDTH,HEIGHT") if region else None
    if part and (page or full_page):
        raise InvalidArgumentError("--region is a part of the screen, and not of a page")
    box = Sandbox.get(sandbox)
    if page or full_page:
        data = box.browser.screenshot(
            full_page=full_page, format=kind, quality=quality, scale=scale
        )
    else:
        data = box.desktop.screenshot(part, format=kind, quality=quality, scale=scale)
    save(data, file, as_json)


@app.command()
def view(
    sandbox: flags.Box,
    interactive: Annotated[
        bool, Option("--interactive", "-i", help="With mouse and keys.")
    ] = False,
    opens: Annotated[bool, Option("--open", help="Open it in this machine's browser.")] = False,
    expires_in: flags.ExpiresIn = None,
    as_json: flags.AsJson = False,
) -> None:
    """Print a private link to a live view of a sandbox's screen."""
    link = Sandbox.get(sandbox).desktop._link(interactive, expires_in)
    print_json(link) if as_json else print(link["url"], flush=True)
    if opens:
        webbrowser.open(link["url"])
