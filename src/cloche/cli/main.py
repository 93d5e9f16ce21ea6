"""The `cloche` program."""

import sys
import warnings
from typing import Annotated

import typer

from cloche import ClocheError, ProgramNotFoundError, ProgramNotRunnableError, __version__
from cloche.cli import (
    agent_runs,
    agents,
    books,
    browser,
    code,
    commands,
    copy,
    desktop,
    environments,
    events,
    fleet,
    images,
    keys,
    looking,
    mcp,
    network,
    operate,
    ports,
    previews,
    sandboxes,
    secrets,
    signing_in,
    snapshots,
    ssh,
    states,
    teams,
    templates,
    volumes,
)
from cloche.cli.display import note, plain, print_json

# As in a shell and in `docker run`, so that a command's own codes stay its own.
_OWN_FAILURE = 125
_CODES = {ProgramNotRunnableError: 126, ProgramNotFoundError: 127}

app = typer.Typer(
    help="Linux sandboxes for AI agents and untrusted code.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (
    commands,
    code,
    sandboxes,
    states,
    copy,
    previews,
    looking,
    ports,
    ssh,
    events,
    mcp,
    books,
    signing_in,
    operate,
    environments,
):
    app.add_typer(module.app)
app.add_typer(snapshots.app, name="snapshot")
agents.app.add_typer(agent_runs.app)
app.add_typer(agents.app, name="agent")
app.add_typer(code.contexts, name="context")
app.add_typer(desktop.app, name="desktop")
app.add_typer(browser.app, name="browser")
app.add_typer(volumes.app, name="volume")
app.add_typer(images.app, name="image")
app.add_typer(templates.app, name="template")
app.add_typer(network.app, name="net")
app.add_typer(previews.preview, name="preview")
app.add_typer(ports.port, name="port")
app.add_typer(ssh.key, name="ssh-key")
app.add_typer(secrets.app, name="secret")
app.add_typer(events.webhook, name="webhook")
app.add_typer(teams.app, name="team")
app.add_typer(keys.key, name="key")
app.add_typer(keys.token, name="token")
app.add_typer(books.audit, name="audit")
fleet.app.add_typer(operate.fleet)
app.add_typer(fleet.app, name="fleet")
app.add_typer(operate.server, name="server")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"cloche {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    words = sys.argv[1:]
    if len(words) > 1 and words[0] == "snapshot" and words[1] not in snapshots.VERBS:
        words.insert(1, "create")
    if words[:1] == ["audit"] and words[1:] != ["--help"] and (words[1:] or ["-"])[0][:1] == "-":
        words.insert(1, "ls")
    warnings.showwarning = lambda message, *_, **__: note(f"warning: {plain(message)}")
    try:
        app(words, prog_name="cloche")
    except ClocheError as error:
        if "--json" in (words[: words.index("--")] if "--" in words else words):
            print_json({"error": {"code": error.code, "detail": error.message, "hint": error.hint}})
        note(f"{error.message}\n  hint: {error.hint}")
        sys.exit(_CODES.get(type(error), _OWN_FAILURE))
