"""`cloche env`: the variables that point each kind of client at this installation."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from typing import Annotated

import typer
from typer import Argument, Option

from cloche import InvalidArgumentError, UnsupportedError
from cloche.cli import e2b_environment, vercel
from cloche.cli import options as flags
from cloche.cli.display import print_json
from cloche.client._sync.connection import Connection
from cloche.client.endpoint import Endpoint
from cloche.home import Home

app = typer.Typer()
Variables = dict[str, str]


def _native(url: str, key: str) -> Variables:
    return {"CLOCHE_URL": url, "CLOCHE_API_KEY": key}


_CLIENTS: dict[str, Callable[[str, str], Variables]] = {
    "native": _native,
    "e2b": e2b_environment.variables,
    "vercel": vercel.variables,
}


def _server(remote: bool) -> tuple[str, str]:
    if not remote:
        own = Connection(Endpoint.own(Home.from_environment()))
        found = own.call("POST", "/v1/server/loopback")
        return found["url"], found["api_key"]
    if not (endpoint := Endpoint.from_environment()).api_key:
        hint = "Set CLOCHE_URL and CLOCHE_API_KEY, or run `cloche login`."
        raise InvalidArgumentError("--remote needs a server and a key", hint)
    return endpoint.url, str(endpoint.api_key)


@app.command()
def env(
    client: Annotated[str, Argument(help=f"{', '.join(_CLIENTS)}.")] = "native",
    remote: Annotated[
        bool, Option("--remote", help="At the server of CLOCHE_URL or `cloche login` instead.")
    ] = False,
    as_json: flags.AsJson = False,
) -> None:
    """Print variables that point a client here: eval "$(cloche env native)"."""
    if not (variables_for := _CLIENTS.get(client.lower())):
        hint = f"Use one of {', '.join(_CLIENTS)}."
        raise UnsupportedError(f"this release does not serve {client!r} clients", hint)
    variables = variables_for(*_server(remote))
    if as_json:
        print_json(variables)
    for name, value in () if as_json else variables.items():
        print(f"export {name}={shlex.quote(value)}")
