"""uninstall: removes all that one installation has put on this machine."""

import contextlib
import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from cloche import FileError, InvalidArgumentError
from cloche.cli import options as flags
from cloche.cli import ssh_setup
from cloche.cli.display import ask, can_ask, note, plain, print_json
from cloche.home import Home

app = typer.Typer()
_UNITS = ("/etc/systemd/system/cloche.service", "~/.config/systemd/user/cloche.service")


@app.command()
def uninstall(
    yes: Annotated[bool, Option("--yes", help="Don't ask.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    as_json: flags.AsJson = False,
) -> None:
    """End this machine's sandboxes, and remove CLOCHE_HOME with all that is saved in it."""
    home = Home.from_environment()
    has_home, ssh = _is_an_installation(home), ssh_setup.installed_for(home)
    going = [f"{home.root}{_contents(home)}"] if has_home else []
    going += [f"{ssh}, and the line that includes it"] * bool(ssh)
    staying = _staying(home)
    if as_json:
        print_json({"going": going, "staying": staying})
    else:
        print(*(f"goes:  {plain(each)}" for each in going), sep="\n", end="\n" * bool(going))
        print(*(f"stays: {plain(each)}" for each in staying), sep="\n")
    if dry_run or not going:
        return
    if not (yes or can_ask()):
        raise InvalidArgumentError("this can't be undone, so it needs --yes", "Nothing has gone.")
    if not yes and ask("This can't be undone. Type yes to go on:") != "yes":
        note("nothing has gone")
        raise typer.Exit(1)
    if has_home:
        _remove(home)
    if ssh:
        ssh_setup.uninstall()
    note("removed")


def _is_an_installation(home: Home) -> bool:
    """CLOCHE_HOME may name the wrong folder, and `images` or `projects` be the user's own."""
    if not home.root.is_dir():
        return False
    if strangers := home.strangers():
        names = ", ".join(repr(str(each.relative_to(home.root))) for each in strangers[:5])
        message = f"{home.root} holds what is not Cloche's: {names}"
        raise FileError(message, "Check CLOCHE_HOME, or move those out. Nothing has gone.")
    marks = (home.lock, home.database, home.login, home.ssh / "endpoint.json")
    is_chosen = os.environ.get("CLOCHE_HOME") and home.entries()
    if is_chosen and not any(map(Path.exists, marks)):
        raise FileError(f"Cloche has never run in {home.root}", "Check CLOCHE_HOME.")
    return True


def _contents(home: Home) -> str:
    count, names = len([*home.sandboxes.glob("*")]), " ".join(it.name for it in home.entries())
    return f", with {count} sandboxes, and all snapshots, volumes, keys and secrets: {names}"


def _staying(home: Home) -> list[str]:
    found = ["this program: remove it with pip, or remove its checkout"]
    found += ["the PostgreSQL database, and any bucket"] * home.node.exists()
    for path in (Path(each).expanduser() for each in _UNITS):
        if os.access(path, os.R_OK) and os.fsencode(f'={home.root}"') in path.read_bytes():
            found.append(f"{path}: disable and remove it, or it will start Cloche again")
    links = [path for path in home.root.glob("*") if path.is_symlink()]
    return found + [f"{path.resolve()}, which {path.name} is a link to" for path in links]


def _remove(home: Home) -> None:
    try:
        if sys.platform == "linux":
            from cloche.server.removal import vacated

            with vacated(home):
                _remove_files(home)
        else:
            _remove_files(home)
    except OSError as error:
        message = f"{error.filename} can't be removed: {error.strerror}"
        raise FileError(message, "Mend that, and run this again.") from None


def _remove_files(home: Home) -> None:
    """The lock goes last: it keeps servers out, and tells a second try whose folder this is."""
    for path in sorted(home.entries(), key=home.lock.__eq__):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    # An empty folder stays if it is a mount point, or is in one that is not this user's.
    with contextlib.suppress(OSError):
        home.root.resolve().rmdir()
        home.root.unlink(missing_ok=True)
