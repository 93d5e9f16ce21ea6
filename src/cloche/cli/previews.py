"""url, and the preview group."""

from typing import Annotated

import typer
from typer import Argument, Option

from cloche import InvalidArgumentError, Sandbox
from cloche.cli import options as flags
from cloche.cli.display import print_fields, print_json, print_table
from cloche.client._sync.connection import Connection

app = typer.Typer()
preview = typer.Typer(help="Who can open a sandbox's ports in a browser.", no_args_is_help=True)


@app.command()
def url(
    sandbox: flags.Box,
    port: flags.Port,
    public: Annotated[bool, Option("--public", help="Open the port to anyone.")] = False,
    path: Annotated[str, Option(help="Where the link leads.")] = "/",
    expires_in: flags.ExpiresIn = None,
    wait: Annotated[
        float | None, Option(help="First wait up to this many seconds for a listener.")
    ] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Print a private link to a port, for a browser or curl."""
    box = Sandbox.get(sandbox)
    if wait is not None:
        box.wait_for_port(port, wait)
    link = box.previews._link(port, path, expires_in, public)
    print_json(link) if as_json else print(link["url"])


@preview.command()
def ls(sandbox: flags.Box, as_json: flags.AsJson = False) -> None:
    """List a sandbox's previews."""
    found = [vars(each) for each in Sandbox.get(sandbox).previews.list()]
    print_json(found) if as_json else print_table(found, ("port", "public", "as_localhost", "url"))


@preview.command("set")
def set_(
    sandbox: flags.Box,
    port: flags.Port,
    public: Annotated[bool | None, Option("--public/--private", help="Who can open it.")] = None,
    as_localhost: Annotated[
        bool | None, Option(help="Give the app localhost:PORT as Host and Origin.")
    ] = None,
    service_workers: Annotated[
        bool | None, Option(help="Allow them while it is private. They can read its links.")
    ] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Change a preview."""
    made = Sandbox.get(sandbox).previews.update(
        port, public=public, as_localhost=as_localhost, service_workers=service_workers
    )
    (print_json if as_json else print_fields)(vars(made))


@preview.command()
def revoke(
    sandbox: flags.Box,
    link: Annotated[str | None, Argument(help="A link, or its token.")] = None,
    port: Annotated[int | None, Option(help="All of this port's links.")] = None,
    every: Annotated[bool, Option("--all", help="All of the sandbox's links.")] = False,
) -> None:
    """Revoke links, and cut what they have open."""
    if (link is not None) + (port is not None) + every != 1:
        raise InvalidArgumentError("give a link, --port or --all")
    Sandbox.get(sandbox).previews.revoke(link, port=port)


@preview.command()
def rm(sandbox: flags.Box, port: flags.Port) -> None:
    """Close a preview: it is no longer public, and its links are void."""
    Sandbox.get(sandbox).previews.close(port)


@preview.command()
def ca() -> None:
    """Print the certificate of the local authority, for browsers to trust."""
    print(Connection().call("GET", "/v1/previews/authority")["certificate"], end="")
