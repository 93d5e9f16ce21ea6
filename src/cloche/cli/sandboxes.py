"""create, ls, show, fork, move and rm."""

import os
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Argument, Option

from cloche import InvalidArgumentError, Sandbox, SandboxEndedError, SandboxNotFoundError
from cloche.cli import options as flags
from cloche.cli import policies, upkeep
from cloche.cli.display import plain, print_fields, print_json, print_table

app = typer.Typer()
_RECENT_COMMANDS = 10


@app.command()
def create(
    name: Annotated[str | None, Option(help="A name to use in place of its id.")] = None,
    reuse: Annotated[bool, Option("--reuse", help="Take the one of that name, if any.")] = False,
    image: flags.Image = None,
    entrypoint: flags.Entrypoint = False,
    template: flags.FromTemplate = None,
    agent: Annotated[str | None, Option(help="Give it this agent's image and model key.")] = None,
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
    volumes: upkeep.Volumes = None,
    folders: upkeep.Folders = None,
    lifetime: upkeep.Lifetime = None,
    on_expiry: upkeep.OnExpiry = None,
    idle_timeout: upkeep.IdleTimeout = None,
    snapshot_every: upkeep.SnapshotEvery = None,
    keep: upkeep.Keep = None,
    keep_for: upkeep.KeepFor = None,
    queue_timeout: upkeep.QueueTimeout = None,
    region: flags.Region = None,
    labels: flags.Labels = None,
    as_json: flags.AsJson = False,
) -> None:
    """Create a sandbox, and print its id."""
    if reuse and not name:
        raise InvalidArgumentError("--reuse needs --name")
    make: Callable[..., Sandbox] = Sandbox.get_or_create if reuse else Sandbox.create
    box = make(
        image=image,
        entrypoint=entrypoint,
        template=template,
        agent=agent,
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
        volumes=upkeep.mounts_from(volumes, folders),
        auto_snapshots=upkeep.schedule_from(snapshot_every, keep, keep_for),
        queue_timeout=upkeep.seconds(queue_timeout, "--queue-timeout") or None,
        region=region,
        labels=flags.labels_from(labels),
        **upkeep.expiry_from(lifetime, on_expiry, idle_timeout),
    )
    print_json(box._info) if as_json else print(box.id)


@app.command()
def ls(tags: flags.Tags = None, states: flags.States = None, as_json: flags.AsJson = False) -> None:
    """List sandboxes."""
    boxes = Sandbox.list(flags.tags_from(tags), state=flags.states_from(states))
    found = [box._info for box in boxes]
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
    fields = box._info | {"volumes": [_mount(*each) for each in box.volumes.items()] or None}
    print_fields({key: value for key, value in fields.items() if key != "end_detail"})
    if box.end_detail:
        print("\nIts console ended with:", *map(plain, box.end_detail.split("\n")), sep="\n  ")
    older = [each for each in commands[:-_RECENT_COMMANDS] if each["state"] == "running"]
    if commands:
        print()
        columns = ("id", "state", "exit_code", "end_reason", "started", "cmd")
        print_table(older + commands[-_RECENT_COMMANDS:], columns)


def _mount(path: str, mount: dict[str, Any]) -> str:
    source = mount["volume"] or mount["folder"] or "copy"
    return f"{source}:{path}:{'ro' if mount['read_only'] else 'rw'}"


@app.command()
def fork(
    sandbox: flags.Box,
    count: Annotated[int, Option("--count", "-n", help="How many copies.")] = 1,
    labels: flags.Labels = None,
    as_json: flags.AsJson = False,
) -> None:
    """Copy a running sandbox, with its memory, and print the copies' ids."""
    children = Sandbox.get(sandbox).fork(count, labels=flags.labels_from(labels))
    if as_json:
        print_json([child._info for child in children])
    else:
        print(*(child.id for child in children), sep="\n")


@app.command()
def move(
    sandbox: flags.Box,
    to: Annotated[str, Option(metavar="URL", help="Another server, or `local` for your own.")],
    region: Annotated[str | None, Option(help="Its region there, or `none`.")] = None,
    files_only: flags.FilesOnly = False,
    as_json: flags.AsJson = False,
) -> None:
    """Carry a sandbox to another server, with its memory, and print its id there.

    The key for that server is CLOCHE_TO_API_KEY, or else that of `cloche login`.
    """
    key, is_dropped = os.environ.get("CLOCHE_TO_API_KEY"), (region or "").lower() == "none"
    box = Sandbox.get(sandbox).move(
        to, api_key=key, region=False if is_dropped else region, memory=not files_only
    )
    print_json(box._info) if as_json else print(box.id)


@app.command()
def rm(
    sandboxes: Annotated[list[str], Argument(help="Ids or names.")],
    force: Annotated[bool, Option("--force", help="Don't save the volumes they write.")] = False,
) -> None:
    """Delete sandboxes. If one is unknown, none is deleted."""
    for box in [Sandbox.get(each) for each in sandboxes]:
        box.delete(force=force)
