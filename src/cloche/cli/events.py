"""events, and the webhook group."""

import json
from typing import Annotated

import typer
from typer import Argument, Option

from cloche import Events, Webhook
from cloche.cli import options as flags
from cloche.cli.display import cell, print_fields, print_json, print_table

app = typer.Typer()
webhook = typer.Typer(help="URLs that are sent events.", no_args_is_help=True)
_COLUMNS = ("id", "time", "sandbox_id", "name", "state", "reason")


@app.command()
def events(
    sandbox: Annotated[str | None, Argument(help="An id or a name (default: all).")] = None,
    after: Annotated[int | None, Option(help="Start after the event with this id.")] = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Print new ones, without end.")] = False,
    as_json: flags.AsJson = False,
) -> None:
    """List sandboxes' changes of state, with their reasons."""
    if not follow:
        found = [vars(each) for each in Events.list(sandbox, after=after or 0)]
        return print_json(found) if as_json else print_table(found, _COLUMNS)
    for event in map(vars, Events.follow(sandbox, after=after)):
        cells = [json.dumps(event)] if as_json else [cell(key, event[key]) for key in _COLUMNS]
        print(*cells, sep="  ", flush=True)
    return None


@webhook.command()
def create(
    url: Annotated[str, Argument(help="It is sent a POST for each event.")],
    states: flags.States = None,
    as_json: flags.AsJson = False,
) -> None:
    """Add a webhook, and print its id and its secret, which is shown only now."""
    made = Webhook.create(url, states=flags.states_from(states))
    print_json(made._info) if as_json else print_fields({"id": made.id, "secret": made.secret})


@webhook.command()
def ls(as_json: flags.AsJson = False) -> None:
    """List webhooks, and how their deliveries go."""
    found = [each._info for each in Webhook.list()]
    columns = ("id", "url", "states", "delivered", "failures", "last_error")
    print_json(found) if as_json else print_table(found, columns)


@webhook.command()
def rm(webhooks: Annotated[list[str], Argument(help="Ids.")]) -> None:
    """Delete webhooks. If one is unknown, none is deleted."""
    for each in [Webhook.get(key) for key in webhooks]:
        each.delete()
