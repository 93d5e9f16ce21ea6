"""The image group."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cloche import Image, InvalidArgumentError
from cloche.cli import options as flags
from cloche.cli import policies
from cloche.cli.display import print_fields, print_json, print_table, size
from cloche.client import image_files
from cloche.client.local_files import local_errors

app = typer.Typer(help="What sandboxes start from.", no_args_is_help=True)
_MAX_SECRET_BYTES = 1 << 20
_SECRET_FORMS = "id=ID,src=FILE or id=ID,env=VARIABLE"


def _print(image: Image, as_json: bool) -> None:
    print_json(image._info) if as_json else print(image.name or image.id)


def _secret_from(text: str) -> tuple[str, bytes]:
    pairs = (each.partition("=") for each in text.split(","))
    given = {key.strip().lower().replace("source", "src"): value for key, _, value in pairs}
    if not (name := given.get("id")) or given.keys() - {"id", "src", "env", "type"}:
        raise InvalidArgumentError(f"--secret takes {_SECRET_FORMS}, or a stored secret's name")
    if "src" in given and given.get("type") != "env":
        with local_errors(), Path(given["src"]).expanduser().open("rb") as file:
            return name, file.read(_MAX_SECRET_BYTES)
    if (variable := given.get("env") or given.get("src") or name) not in os.environ:
        raise InvalidArgumentError(f"the variable {variable} is not set", "Export it first.")
    return name, os.fsencode(os.environ[variable])


@app.command()
def build(
    folder: Annotated[Path, Argument(help="What COPY takes files from.")],
    name: Annotated[str, Option("--tag", "-t", help="The image's name.")],
    file: Annotated[
        Path | None, Option("--file", "-f", help="Default: the folder's Dockerfile. - reads it.")
    ] = None,
    args: Annotated[
        list[str] | None, Option("--build-arg", help="NAME=VALUE, or NAME. Repeatable.")
    ] = None,
    target: Annotated[str | None, Option(help="The stage to build (default: the last).")] = None,
    no_cache: Annotated[bool, Option("--no-cache", help="Run every step again.")] = False,
    secrets: Annotated[
        list[str] | None,
        Option("--secret", help=f"To mount: {_SECRET_FORMS}. Or a stored one's name. Repeatable."),
    ] = None,
    network: policies.Network = None,
    allow: policies.Allow = None,
    deny: policies.Deny = None,
    engine: flags.Engine = None,
    cpus: flags.Cpus = None,
    memory_mib: flags.MemoryMib = None,
    disk_mib: flags.DiskMib = None,
    as_json: flags.AsJson = False,
) -> None:
    """Build a Dockerfile in a sandbox, and print the image's name. The log goes to stderr."""
    text = image_files.text_in(sys.stdin.buffer, "the input") if str(file) == "-" else None
    image = Image.build(
        name,
        folder,
        file=file if text is None else None,
        dockerfile=text,
        args=flags.env_from(args, "--build-arg"),
        target=target,
        no_cache=no_cache,
        build_secrets=dict(_secret_from(each) for each in secrets or () if "=" in each),
        secrets=[each for each in secrets or () if "=" not in each] or None,
        network=policies.policy_from(network, allow, deny),
        engine=engine,
        cpus=cpus,
        memory_mib=memory_mib,
        disk_mib=disk_mib,
    )
    _print(image, as_json)


@app.command()
def pull(
    reference: Annotated[str, Argument(help="[REGISTRY/]NAME[:TAG][@DIGEST].")],
    as_json: flags.AsJson = False,
) -> None:
    """Fetch an image, or bring its tag up to date. Logins are Docker's."""
    _print(Image.pull(reference), as_json)


@app.command("import")
def import_(
    path: Annotated[Path, Argument(help="An OCI layout, or what `docker save` wrote.")],
    name: Annotated[str | None, Option("--tag", "-t", help="Default: its own name.")] = None,
    pick: Annotated[str | None, Option(help="Which of the archive's images.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Take in an image from a file or a folder, and print its name or id."""
    _print(Image.load(path, name, pick=pick), as_json)


@app.command()
def ls(as_json: flags.AsJson = False) -> None:
    """List images, with their sizes."""
    found = [each._info for each in Image.list()]
    rows = [
        each | {"size": each["digest"] and size(each["size_bytes"]), "used": len(each["used_by"])}
        for each in found
    ]
    columns = ("name", "id", "origin", "size", "used", "created")
    print_json(found) if as_json else print_table(rows, columns)


@app.command()
def show(
    image: Annotated[str, Argument(help="An id or a name.")], as_json: flags.AsJson = False
) -> None:
    """Describe an image: its settings, and what needs it."""
    info = Image.get(image)._info
    fields = {k: v for k, v in (info | (info["settings"] or {})).items() if v and k != "settings"}
    print_json(info) if as_json else print_fields(fields)


@app.command()
def rm(images: Annotated[list[str], Argument(help="Ids or names.")]) -> None:
    """Remove images that nothing needs. If one is unknown, none is removed."""
    for image in [Image.get(each) for each in images]:
        image.delete()


@app.command()
def prune(
    named_too: Annotated[bool, Option("--all", "-a", help="Those with a name too.")] = False,
    as_json: flags.AsJson = False,
) -> None:
    """Remove the cache of steps, and images that have no name and that nothing needs."""
    pruned = Image.prune(all=named_too)
    if as_json:
        print_json(vars(pruned))
    else:
        print(*pruned.images, f"freed {size(pruned.freed_bytes)}", sep="\n")
