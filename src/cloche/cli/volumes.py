"""The volume group."""

from typing import Annotated

import typer
from typer import Argument, Option

from cloche import Sandbox, Volume
from cloche.cli import options as flags
from cloche.cli.display import print_fields, print_json, print_table, size

app = typer.Typer(help="Files that outlive sandboxes.", no_args_is_help=True)
Named = Annotated[str, Argument(help="An id or a name.")]


@app.command()
def create(
    name: Annotated[str, Argument(help="For `--volume NAME:PATH`.")],
    size_mib: Annotated[int | None, Option(help="The most that it holds (default 10240).")] = None,
    region: flags.Region = None,
    as_json: flags.AsJson = False,
) -> None:
    """Make an empty volume, and print its name."""
    volume = Volume.create(name, size_mib=size_mib, region=region)
    print_json(volume._info) if as_json else print(volume.name)


@app.command()
def ls(as_json: flags.AsJson = False) -> None:
    """List volumes."""
    found = [each._info for each in Volume.list()]
    rows = [v | {"stored": size(v["stored_bytes"]), "readers": len(v["readers"])} for v in found]
    columns = ("name", "size_mib", "stored", "writer", "readers", "updated")
    print_json(found) if as_json else print_table(rows, columns)


@app.command()
def show(volume: Named, as_json: flags.AsJson = False) -> None:
    """Describe a volume."""
    (print_json if as_json else print_fields)(Volume.get(volume)._info)


@app.command()
def resize(volume: Named, size_mib: Annotated[int, Argument(help="Its new limit.")]) -> None:
    """Change the limit of a volume that no sandbox has."""
    Volume.get(volume).resize(size_mib)


@app.command()
def sync(volume: Named) -> None:
    """Make what its writer has written safe on disk now."""
    if writer := Volume.get(volume).writer:
        Sandbox.get(writer).sync_volumes()


@app.command()
def rm(volumes: Annotated[list[str], Argument(help="Ids or names.")]) -> None:
    """Delete volumes that no sandbox has. If one is unknown, none is deleted."""
    for volume in [Volume.get(each) for each in volumes]:
        volume.delete()
