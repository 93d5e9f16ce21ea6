"""The key and token groups."""

from typing import Annotated

import typer
from typer import Argument, Option

from cloche import InvalidArgumentError, Key, KeyNotFoundError, Sandbox
from cloche.cli import options as flags
from cloche.cli import settings, upkeep
from cloche.cli.display import print_fields, print_json, print_table

key = typer.Typer(help="A team's API keys.", no_args_is_help=True)
token = typer.Typer(help="Credentials for one sandbox, fit for a browser.", no_args_is_help=True)
Named = Annotated[str, Argument(help="An id or a name.")]
Scopes = Annotated[
    list[str] | None,
    Option(
        "--scope", metavar="ACTION", help="Only this, such as files:read or 'files:*'. Repeatable."
    ),
]
ExpiresIn = Annotated[str | None, Option(metavar="TIME", help="Such as 10m, 2h or 90d.")]


def _scopes(words: list[str] | None) -> list[str] | None:
    return [each for word in words for each in word.split(",")] if words else None


def _list(keys: list[Key], as_json: bool, *columns: str) -> None:
    found = [each._info for each in keys]
    rows = [settings.shown(each) | {"scopes": ",".join(each["scopes"] or ())} for each in found]
    columns = ("id", "name", *columns, "expires_at", "last_used", "scopes")
    print_json(found) if as_json else print_table(rows, columns)


@key.command()
def create(
    name: Annotated[str, Argument(help="For the audit log and usage.")],
    role: Annotated[str, Option(help="viewer, member, admin or operator.")] = "member",
    scopes: Scopes = None,
    expires_in: ExpiresIn = None,
    limits: settings.Limits = None,
    team: settings.Team = None,
    as_json: flags.AsJson = False,
) -> None:
    """Make a key, and print it. It can't be shown again."""
    seconds, most = upkeep.seconds(expires_in, "--expires-in"), settings.limits_from(limits)
    lasts = None if seconds is False else seconds
    made = Key.create(
        name, role=role, scopes=_scopes(scopes), expires_in=lasts, limits=most, team=team
    )
    print_json(made._info) if as_json else print(made.secret)


@key.command()
def ls(team: settings.Team = None, as_json: flags.AsJson = False) -> None:
    """List keys, and people's logins and sessions."""
    _list(Key.list(team=team), as_json, "kind", "role", "limits")


@key.command()
def show(key: Named, team: settings.Team = None, as_json: flags.AsJson = False) -> None:
    """Describe a key."""
    info = Key.get(key, team=team)._info
    print_json(info) if as_json else print_fields(settings.shown(info))


@key.command("set")
def set_(key: Named, limits: settings.Limits = None, team: settings.Team = None) -> None:
    """Change a key's limits."""
    if not (changes := settings.limits_from(limits)):
        raise InvalidArgumentError("nothing is to be changed", "Give --limit.")
    Key.get(key, team=team).update(limits=changes)


@key.command()
def rm(
    keys: Annotated[list[str], Argument(help="Ids or names.")], team: settings.Team = None
) -> None:
    """Revoke keys, with their tokens. If one is unknown, none is revoked."""
    for each in [Key.get(each, team=team) for each in keys]:
        each.revoke()


@token.command("create")
def create_token(
    sandbox: flags.Box,
    scopes: Scopes = None,
    expires_in: Annotated[str, Option(metavar="TIME", help="Such as 10m or 2h.")] = "1h",
    name: Annotated[str | None, Option(help="For the audit log.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Make a token, and print it. It can't be shown again."""
    if not (seconds := upkeep.seconds(expires_in, "--expires-in")):
        raise InvalidArgumentError("a token must expire", "Give up to 30d.")
    made = Sandbox.get(sandbox).token(scopes=_scopes(scopes), expires_in=seconds, name=name)
    print_json(made._info) if as_json else print(made.secret)


@token.command("ls")
def list_tokens(sandbox: flags.Box, as_json: flags.AsJson = False) -> None:
    """List a sandbox's tokens."""
    _list(Sandbox.get(sandbox).tokens(), as_json)


@token.command("rm")
def revoke_tokens(sandbox: flags.Box, token: Named) -> None:
    """Revoke the token with that id, or all that have that name."""
    if not (found := [it for it in Sandbox.get(sandbox).tokens() if token in (it.id, it.name)]):
        raise KeyNotFoundError(f"there is no token {token!r}")
    for each in found:
        each.revoke()
