"""The fleet group, but for what acts on this machine: that is in operate.py."""

from typing import Annotated

import typer
from typer import Argument, Option

from cloche import Host
from cloche.cli import options as flags
from cloche.cli.display import note, print_json, print_table, size

app = typer.Typer(help="Many machines behind one API.", no_args_is_help=True)
Named = Annotated[str, Argument(help="A host's id or name.")]


@app.command()
def status(as_json: flags.AsJson = False) -> None:
    """List a fleet's hosts and replicas."""
    found = Host.list()
    if as_json:
        return print_json([each._info for each in found])
    if not found:
        return note("this server is alone, and not one of a fleet")
    rows = [each._info | (_of_a_host(each) if each.role == "host" else _BLANK) for each in found]
    print_table(rows, ("name", "role", "state", "region", *_BLANK, "address", "version"))
    for each in (each for each in found if each.stuck):
        note(f"the drain of {each.name} is stuck at {each.stuck}")
    return None


_BLANK = dict.fromkeys(("running", "sandboxes", "cpus", "free", "cache"))


def _of_a_host(host: Host) -> dict[str, object]:
    return {"free": size(host.free_memory_mib << 20), "cache": size(host.cache_bytes)}


@app.command()
def drain(
    host: Named, wait: Annotated[bool, Option(help="Until it has no sandboxes.")] = True
) -> None:
    """Move a host's sandboxes to others, with their memory, and give it no new ones."""
    Host.get(host).drain(wait=wait)


@app.command()
def undrain(host: Named) -> None:
    """Let a host take sandboxes again."""
    Host.get(host).undrain()


@app.command()
def forget(host: Named) -> None:
    """Take a host that is lost off the list."""
    Host.get(host).forget()
