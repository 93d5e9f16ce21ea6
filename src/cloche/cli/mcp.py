"""mcp."""

import os
import sys
from typing import Annotated

import typer
from typer import Option

from cloche import InvalidArgumentError
from cloche.cli import mcp_setup, policies, upkeep
from cloche.cli import options as flags
from cloche.cli.display import note
from cloche.client._async.connection import AsyncConnection
from cloche.client.endpoint import chosen_engine
from cloche.integrations.mcp.settings import Settings
from cloche.integrations.mcp.workspace import Workspace

app = typer.Typer()
Offered = Annotated[list[str] | None, Option(help="Offer the model this one too. Repeatable.")]


@app.command()
def mcp(
    config: Annotated[
        str | None,
        Option(metavar="CLIENT", help=f"Print the set-up for {', '.join(mcp_setup.PLACES)}."),
    ] = None,
    network: policies.Network = None,
    allow: policies.Allow = None,
    deny: policies.Deny = None,
    secrets: policies.Secrets = None,
    image: Offered = None,
    template: Offered = None,
    engine: flags.Engine = None,
    scope: Annotated[str, Option(help="The model has the sandboxes tagged mcp=SCOPE.")] = "default",
    max_sandboxes: Annotated[int, Option(min=1, help="How many it may have.")] = 16,
    idle_timeout: upkeep.IdleTimeout = "15m",
    lifetime: upkeep.Lifetime = None,
) -> None:
    """Serve sandboxes to a model, by MCP on standard input and output."""
    if network == "-":
        raise InvalidArgumentError("standard input is MCP's, so the policy must be in a file")
    settings = Settings(
        scope=scope,
        network=policies.policy_from(network, allow, deny) or "packages",
        secrets=tuple(secrets or ()),
        images=tuple(image or ()),
        templates=tuple(template or ()),
        engine=engine or chosen_engine(),
        idle_timeout=upkeep.seconds(idle_timeout, "--idle-timeout") or None,
        lifetime=upkeep.seconds(lifetime, "--lifetime") or None,
        max_sandboxes=max_sandboxes,
    )
    if config is not None:
        return _print_set_up(config.strip().lower(), network)
    import anyio

    from cloche.integrations.mcp.server import serve_stdio

    return anyio.run(serve_stdio, Workspace(AsyncConnection(), settings))


def _print_set_up(client: str, network: str | None) -> None:
    """With the other flags, and whole paths, since a client has its own PATH and folder."""
    argv, words = [os.path.abspath(sys.argv[0]), "mcp"], iter(sys.argv[2:])
    for word in words:
        flag, equals, value = word.partition("=")
        value = value if equals else next(words)
        is_a_file = flag == "--network" and network and os.path.isfile(network)
        argv += [flag, os.path.abspath(value) if is_a_file else value] * (flag != "--config")
    env = {name: value for name, value in os.environ.items() if name.startswith("CLOCHE_")}
    text = mcp_setup.text_for(client, argv, env)
    note(f"{mcp_setup.PLACES[client]}{'. It holds your API key' * ('CLOCHE_API_KEY' in env)}.")
    print(text)
