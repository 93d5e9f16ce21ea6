"""The template group."""

from typing import Annotated

import typer
from typer import Argument, Option

from cloche import Template
from cloche.cli import options as flags
from cloche.cli import policies
from cloche.cli.display import print_fields, print_json, print_table, size

app = typer.Typer(help="Sandboxes that are saved with their server up.", no_args_is_help=True)
Named = Annotated[str, Argument(help="An id, NAME:VERSION, or NAME for the latest.")]
Several = Annotated[list[str], Argument(help="Ids, NAME:VERSION, or NAME for every version.")]


def _print(template: Template, as_json: bool) -> None:
    print_json(template._info) if as_json else print(f"{template.name}:{template.version}")


def _versions(references: list[str]) -> list[Template]:
    named = [Template.get(each) for each in references]
    return named + [each for each in Template.list() if each.name in references]


@app.command()
def create(
    name: Annotated[str, Argument(help="A name that exists gets its next version.")],
    image: flags.Image = None,
    snapshot: flags.FromSnapshot = None,
    start: Annotated[str | None, Option(help="A shell line to start.")] = None,
    entrypoint: flags.Entrypoint = False,
    ready: Annotated[str | None, Option(help="It is ready when this shell line succeeds.")] = None,
    ready_port: Annotated[int | None, Option(help="Or when this port listens.")] = None,
    ready_output: Annotated[str | None, Option(help="Or when it has written this.")] = None,
    timeout: Annotated[float | None, Option(help="Seconds to get ready (default 300).")] = None,
    pool_size: Annotated[int | None, Option(help="How many to restore ahead of demand.")] = None,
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
    region: flags.Region = None,
    as_json: flags.AsJson = False,
) -> None:
    """Start a sandbox, save it once it is ready, and print NAME:VERSION."""
    template = Template.create(
        name,
        image,
        snapshot=snapshot,
        start=start,
        entrypoint=entrypoint,
        ready=ready,
        ready_port=ready_port,
        ready_output=ready_output,
        timeout=timeout,
        pool_size=pool_size,
        engine=engine,
        init=init,
        nested=nested,
        cpus=cpus,
        memory_mib=memory_mib,
        disk_mib=disk_mib,
        network=policies.policy_from(network, allow, deny),
        secrets=secrets or None,
        env=flags.env_from(env),
        region=region,
    )
    _print(template, as_json)


@app.command()
def ls(as_json: flags.AsJson = False) -> None:
    """List every version of each template."""
    found = [each._info for each in Template.list()]
    rows = [
        t | {"size": size(t["size_bytes"]), "pool": f"{t['pool_ready']}/{t['pool_size']}"}
        for t in found
    ]
    columns = ("name", "version", "image", "engine", "size", "pool", "shared", "created")
    print_json(found) if as_json else print_table(rows, columns)


@app.command()
def show(template: Named, as_json: flags.AsJson = False) -> None:
    """Describe a template."""
    (print_json if as_json else print_fields)(Template.get(template)._info)


@app.command()
def pool(template: Named, size: Annotated[int, Argument(help="0 for none.")]) -> None:
    """Set how many of its sandboxes are restored ahead of demand."""
    Template.get(template).set_pool_size(size)


@app.command()
def share(template: Named, as_json: flags.AsJson = False) -> None:
    """Print a code by which another team can claim a copy, with its memory and files."""
    code = Template.get(template).share()
    print_json({"code": code}) if as_json else print(code)


@app.command()
def unshare(templates: Several) -> None:
    """Withdraw their codes. Copies that were claimed stay."""
    for template in _versions(templates):
        template.unshare()


@app.command()
def claim(
    code: Annotated[str, Argument(help="From `cloche template share`.")],
    name: Annotated[str | None, Option(help="Default: the giver's name for it.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Take a copy of a template that another team has shared."""
    _print(Template.claim(code, name), as_json)


@app.command()
def rm(templates: Several) -> None:
    """Delete templates. If one is unknown, none is deleted."""
    for template in _versions(templates):
        template.delete()
