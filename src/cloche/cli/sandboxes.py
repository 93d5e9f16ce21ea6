"""create, ls, show, fork and rm."""

from typing import Annotated

import typer
from typer import Argument, Option

from cloche import Sandbox, SandboxEndedError, SandboxNotFoundError
from cloche.cli import options as flags
from cloche.cli import policies
from cloche.cli.display import plain, print_fields, print_json, print_table

app = typer.Typer()
_RECENT_COMMANDS = 10


@app.command()
def create(
    name: Annotated[str | None, Option(help="A name to use in place of its id.")] = None,
    image: flags.Image = None,
    entrypoint: flags.Entrypoint = False,
    template: flags.FromTemplate = None,
    snapshot: flags.FromSnapshot = None,
    files_only: flags.FilesOnly = False,
    engine: flags.Engine = None,
    init: flags.Init = None,
    nested: flags.Nested = None,
    cpus: flags.Cpus = None,
    memory_mib: flags.MemoryMib = None,
    disk_mib: flags.DiskMib = None,
    network: policies.Network = None,
    allow: policies.Allow = None,
    deny: policies.Deny = None,
    secrets: policies.Secrets = None,
    env: flags.Env = None,
    tags: flags.Tags = None,
    as_json: flags.AsJson = False,
) -> None:
    """Create a sandbox, and print its id."""
    box = Sandbox.create(
        image,
        entrypoint=entrypoint,
        template=template,
        snapshot=snapshot,
        memory=False if files_only else None,
        name=name,
        engine=engine,
        init=init,
        nested=nested,
        cpus=cpus,
        memory_mib=memory_mib,
        disk_mib=disk_mib,
        network=policies.policy_from(network, allow, deny),
        secrets=secrets or None,
        env=flags.env_from(env),
        tags=flags.tags_from(tags),
    )
    print_json(box._info) if as_json else print(box.id)


@app.command()
def ls(tags: flags.Tags = None, as_json: flags.AsJson = False) -> None:
    """List sandboxes."""
    found = [box._info for box in Sandbox.list(flags.tags_from(tags))]
    columns = ("id", "name", "state", "isolation", "cpus", "memory_mib", "created", "tags")
    print_json(found) if as_json else print_table(found, columns)


@app.command()
def show(sandbox: flags.Box, as_json: flags.AsJson = False) -> None:
    """Describe a sandbox and its commands."""
    box = Sandbox.get(sandbox)
    try:
        commands = [each._info for each in box.processes()]
    except (SandboxEndedError, SandboxNotFoundError):
        commands = []
    if as_json:
        print_json(box._info | {"processes": commands})
        return
    print_fields({key: value for key, value in box._info.items() if key != "end_detail"})
    if box.end_detail:
        print("\nIts console ended with:", *map(plain, box.end_detail.split("\n")), sep="\n  ")
    older = [each for each in commands[:-_RECENT_COMMANDS] if each["state"] == "running"]
    if commands:
        print()
        columns = ("id", "state", "exit_code", "end_reason", "started", "cmd")
        print_table(older + commands[-_RECENT_COMMANDS:], columns)


@app.command()
def fork(
    sandbox: flags.Box,
    count: Annotated[int, Option("--count", "-n", help="How many copies.")] = 1,
    as_json: flags.AsJson = False,
) -> None:
    """Copy a running sandbox, with its memory, and print the copies' ids."""
    children = Sandbox.get(sandbox).fork(count)
    if as_json:
        print_json([child._info for child in children])
    else:
        print(*(child.id for child in children), sep="\n")


@app.command()
def rm(sandboxes: Annotated[list[str], Argument(help="Ids or names.")]) -> None:
    """Delete sandboxes. If one is unknown, none is deleted."""
    for box in [Sandbox.get(each) for each in sandboxes]:
        box.delete()
