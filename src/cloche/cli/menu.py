"""Where each command is, so that only its own module need be loaded."""

import importlib
from typing import Annotated

import typer

from cloche import __version__

COMMANDS = {
    "commands": "run exec shell attach logs kill",
    "code": "code",
    "sandboxes": "create ls show fork move rm",
    "states": "pause stop resume update diff rewind",
    "copy": "cp",
    "previews": "url",
    "looking": "screenshot view",
    "ports": "forward",
    "ssh": "ssh",
    "events": "events",
    "mcp": "mcp",
    "books": "usage stats",
    "signing_in": "login logout whoami console",
    "operate": "serve doctor bench",
    "environments": "env",
    "uninstall": "uninstall",
}
"""Those of each module's `app`."""
_GROUPS = {
    "snapshot": "snapshots.app",
    "agent": "agents.app agent_runs.app",
    "context": "code.contexts",
    "desktop": "desktop.app",
    "browser": "browser.app",
    "volume": "volumes.app",
    "image": "images.app",
    "template": "templates.app",
    "net": "network.app",
    "preview": "previews.preview",
    "port": "ports.port",
    "ssh-key": "ssh.key",
    "secret": "secrets.app",
    "webhook": "events.webhook",
    "team": "teams.app",
    "key": "keys.key",
    "token": "keys.token",
    "audit": "books.audit",
    "fleet": "fleet.app operate.fleet",
    "server": "operate.server",
}


def _loaded(place: str) -> typer.Typer:
    module, name = place.split(".")
    found: typer.Typer = getattr(importlib.import_module(f"cloche.cli.{module}"), name)
    return found


def app_for(word: str) -> typer.Typer:
    """With every command, unless the word is one."""
    app = typer.Typer(
        help="Linux sandboxes for AI agents and untrusted code.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_options)
    modules = [module for module, names in COMMANDS.items() if word in names.split()]
    groups = [word] if word in _GROUPS else []
    for module in modules if modules or groups else COMMANDS:
        app.add_typer(_loaded(f"{module}.app"))
    for name in groups if modules or groups else _GROUPS:
        group, *more = map(_loaded, _GROUPS[name].split())
        for each in more:
            group.add_typer(each)
        app.add_typer(group, name=name)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cloche {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass
