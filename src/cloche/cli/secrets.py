"""The secret group. A value is never an argument, which other users and the history would see."""

import getpass
import os
import sys
from typing import Annotated

import typer
from typer import Argument, Option

from cloche import InvalidArgumentError, Sandbox, Secret
from cloche.cli import options as flags
from cloche.cli.display import print_json, print_table
from cloche.text import decode_text

app = typer.Typer(help="Keys that sandboxes use and never see.", no_args_is_help=True)
_MAX_INPUT = 1 << 20
Name = Annotated[str, Argument(help="The variable that holds its placeholder.")]
Names = Annotated[list[str], Argument(help="Secrets' names.")]


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise InvalidArgumentError(f"the variable {name} is not set", "Export it first.")
    return os.environ[name]


def _values(name: str) -> list[str]:
    if sys.stdin is not None and sys.stdin.isatty():
        return [getpass.getpass(f"Value of {name}: ")]
    raw = sys.stdin.buffer.read(_MAX_INPUT) if sys.stdin else b""
    try:
        lines = decode_text(raw).splitlines()
    except UnicodeError:
        raise InvalidArgumentError("standard input is not UTF-8 text") from None
    if not (values := [line for line in lines if line.strip()]):
        raise InvalidArgumentError("no value is given", "Pipe it in, or give --from-env VARIABLE.")
    return values


@app.command("set", context_settings={"allow_extra_args": True})
def set_(
    context: typer.Context,
    name: Name,
    host: Annotated[
        list[str] | None, Option("--host", metavar="RULE", help="Where it may go. Repeatable.")
    ] = None,
    from_env: Annotated[
        list[str] | None, Option(metavar="VARIABLE", help="Take a value from this. Repeatable.")
    ] = None,
    header: Annotated[
        str | None, Option(help="Set this header: X-Api-Key, or 'Authorization: Bearer {}'.")
    ] = None,
    basic: Annotated[str | None, Option(metavar="USER", help="Be this user's password.")] = None,
    query: Annotated[str | None, Option(metavar="NAME", help="Set this parameter.")] = None,
    aws: Annotated[bool, Option("--aws", help="Sign with KEY_ID:SECRET[:TOKEN].")] = False,
    aws_region: Annotated[str | None, Option(help="With a service, sign all requests.")] = None,
    aws_service: Annotated[str | None, Option(help="Such as s3.")] = None,
    oauth_token_url: Annotated[str | None, Option(help="Get access tokens here.")] = None,
    oauth_client_id: Annotated[str | None, Option(help="As this client.")] = None,
    oauth_grant: Annotated[
        str | None, Option(help="client_credentials (the default), or refresh_token.")
    ] = None,
    oauth_scope: Annotated[str | None, Option(help="The scope to ask for.")] = None,
    oauth_audience: Annotated[str | None, Option(help="The audience to ask for.")] = None,
    client_secret_from_env: Annotated[
        str | None, Option(metavar="VARIABLE", help="The client's secret, with a refresh token.")
    ] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Store a secret, or replace it. Its values come on standard input, one to a line."""
    if context.args:
        hint = "Pipe it in, or give --from-env VARIABLE."
        raise InvalidArgumentError("a value is never an argument, where others could see it", hint)
    scope = {"region": aws_region, "service": aws_service}
    oauth = {"token_url": oauth_token_url, "client_id": oauth_client_id, "grant": oauth_grant}
    oauth |= {"scope": oauth_scope, "audience": oauth_audience}
    secret = Secret.set(
        name,
        [*map(_variable, from_env)] if from_env else _values(name),
        host=host or None,
        header=header,
        basic=basic,
        query=query,
        aws={key: value for key, value in scope.items() if value} or aws,
        oauth={key: value for key, value in oauth.items() if value} or None,
        client_secret=client_secret_from_env and _variable(client_secret_from_env),
    )
    print_json(secret._info) if as_json else print(secret.name)


@app.command()
def ls(as_json: flags.AsJson = False) -> None:
    """List secrets, without their values."""
    found = [each._info for each in Secret.list()]
    ways = ("header", "basic", "query", "aws", "oauth")
    rows = [
        each | {"way": next((way for way in ways if each[way] is not None), "placeholder")}
        for each in found
    ]
    columns = ("name", "hosts", "way", "value_count", "updated")
    print_json(found) if as_json else print_table(rows, columns)


@app.command()
def rm(names: Names) -> None:
    """Delete secrets. If one is unknown, none is deleted."""
    for secret in [Secret.get(each) for each in names]:
        secret.delete()


@app.command()
def grant(sandbox: flags.Box, names: Names) -> None:
    """Give secrets to a running sandbox. If one is unknown, none is given."""
    box = Sandbox.get(sandbox)
    for secret in [Secret.get(each) for each in names]:
        box.secrets.add(secret.name)


@app.command()
def revoke(sandbox: flags.Box, names: Names) -> None:
    """Take secrets away from a running sandbox."""
    box = Sandbox.get(sandbox)
    for name in names:
        box.secrets.remove(name)
