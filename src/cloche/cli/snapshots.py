"""The snapshot group."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cloche import Sandbox, Snapshot
from cloche.cli import options as flags
from cloche.cli.display import print_json, print_table

app = typer.Typer(
    help="Save sandboxes. `snapshot BOX` is short for `snapshot create BOX`.", no_args_is_help=True
)


@app.command()
def create(
    sandbox: flags.Box,
    name: Annotated[str | None, Option(help="A name to use in place of its id.")] = None,
    files_only: flags.FilesOnly = False,
    as_json: flags.AsJson = False,
) -> None:
    """Save a sandbox, which goes on running, and print the snapshot's id."""
    snapshot = Sandbox.get(sandbox).snapshot(name, memory=not files_only)
    print_json(snapshot._info) if as_json else print(snapshot.id)


@app.command()
def ls(
    sandbox: Annotated[str | None, Argument(help="Only this sandbox's.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """List snapshots."""
    found = [each._info for each in Snapshot.list(sandbox)]
    columns = ("id", "name", "memory", "automatic", "size_bytes", "added_bytes", "sandbox_id")
    print_json(found) if as_json else print_table(found, (*columns, "created"))


@app.command()
def export(
    snapshot: Annotated[str, Argument(help="An id or a name.")],
    file: Annotated[Path, Argument(help="Where to write it.")],
    files_only: flags.FilesOnly = False,
) -> None:
    """Write a snapshot and its image to one file, for another installation."""
    Snapshot.get(snapshot).export(file, memory=not files_only)


@app.command("import")
def import_(
    file: Annotated[Path, Argument(help="What `export` wrote.")],
    name: Annotated[str | None, Option(help="A name to use in place of its id.")] = None,
    files_only: flags.FilesOnly = False,
    region: flags.Region = None,
    as_json: flags.AsJson = False,
) -> None:
    """Take in an exported snapshot, and print its id."""
    snapshot = Snapshot.load(file, name, memory=not files_only, region=region)
    print_json(snapshot._info) if as_json else print(snapshot.id)


@app.command()
def rm(snapshots: Annotated[list[str], Argument(help="Ids or names.")]) -> None:
    """Delete snapshots. If one is unknown, none is deleted."""
    for snapshot in [Snapshot.get(each) for each in snapshots]:
        snapshot.delete()
