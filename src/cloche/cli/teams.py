"""The team group."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

from cloche import InvalidArgumentError, Team
from cloche.cli import options as flags
from cloche.cli import policies, settings
from cloche.cli.display import print_fields, print_json, print_table

app = typer.Typer(help="Teams, with their limits. For the operator.", no_args_is_help=True)
Named = Annotated[str, Argument(help="A team's name.")]
Ceiling = Annotated[
    str | None,
    Option(
        metavar="POLICY", help="The ceiling: none, packages, public, a JSON file, or unlimited."
    ),
]


def _ceiling(base: str | None, allow: list[str] | None, deny: list[str] | None) -> Any:
    is_unlimited = (base or "").lower() == "unlimited"
    if (allow or deny) and (base is None or is_unlimited):
        hint = "Give --network none, packages or public too. Together they are the whole ceiling."
        raise InvalidArgumentError("--allow and --deny need a ceiling to start from", hint)
    if is_unlimited:
        return False
    return policies.policy_from(base, allow, deny)


@app.command()
def create(
    name: Named,
    limits: settings.Limits = None,
    network: Ceiling = None,
    allow: policies.Allow = None,
    deny: policies.Deny = None,
    retention: settings.Retention = None,
    as_json: flags.AsJson = False,
) -> None:
    """Make a team, and print its name."""
    kept, most = settings.retention_from(retention), settings.limits_from(limits)
    team = Team.create(name, limits=most, network=_ceiling(network, allow, deny), retention=kept)
    print_json(team._info) if as_json else print(team.name)


@app.command("set")
def set_(
    team: Named,
    limits: settings.Limits = None,
    network: Ceiling = None,
    allow: policies.Allow = None,
    deny: policies.Deny = None,
    retention: settings.Retention = None,
) -> None:
    """Change its limits or retention, or give it a whole new ceiling."""
    if not (limits or network or allow or deny or retention):
        raise InvalidArgumentError(
            "nothing is to be changed", "Give --limit, --network or --retention."
        )
    kept, most = settings.retention_from(retention), settings.limits_from(limits)
    Team.get(team).update(limits=most, network=_ceiling(network, allow, deny), retention=kept)


@app.command()
def ls(as_json: flags.AsJson = False) -> None:
    """List teams."""
    found, columns = (
        [each._info for each in Team.list()],
        ("name", "created", "limits", "retention"),
    )
    print_json(found) if as_json else print_table([*map(settings.shown, found)], columns)


@app.command()
def show(team: Named, as_json: flags.AsJson = False) -> None:
    """Describe a team."""
    info = Team.get(team)._info
    print_json(info) if as_json else print_fields(settings.shown(info))


@app.command()
def rm(teams: Annotated[list[str], Argument(help="Names.")]) -> None:
    """Delete teams that have nothing but keys. If one is unknown, none is deleted."""
    for team in [Team.get(each) for each in teams]:
        team.delete()
