"""The agent group, but for the commands about a project."""

import shlex
import sys
from typing import Annotated, Any

import typer
from typer import Argument, Option

from cloche import Agent, AgentNotFoundError, InvalidArgumentError, Sandbox, Turn
from cloche.cli import options as flags
from cloche.cli.agent_display import Narrator, follow
from cloche.cli.display import print_json, print_table
from cloche.text import decode_text

app = typer.Typer(help="Coding agents that work in sandboxes.", no_args_is_help=True)
Kind = Annotated[str, Argument(help="An agent, as `cloche agent ls` lists them.")]
Name = Annotated[str, Argument(help="The agent's name in the sandbox.")]
Text = Annotated[str, Argument(help="What to say, or - for standard input.")]
Detach = Annotated[bool, Option("--detach", "-d", help="Print the turn's id and return.")]
Permissions = Annotated[str | None, Option(help="What it asks gets allow (default), deny or ask.")]
Options = Annotated[
    list[str] | None, Option("--option", metavar="NAME=VALUE", help="Its own, such as model.")
]
_MAX_INPUT = 8 << 20


def text_from(given: str) -> str:
    try:
        return decode_text(sys.stdin.buffer.read(_MAX_INPUT)) if given == "-" else given
    except UnicodeError:
        raise InvalidArgumentError("standard input is not UTF-8 text") from None


def settings_from(permissions: str | None, options: list[str] | None) -> dict[str, Any]:
    if bare := [each for each in options or () if "=" not in each]:
        raise InvalidArgumentError(f"--option {bare[0]!r} is not NAME=VALUE")
    pairs = dict(each.split("=", 1) for each in options or ())
    return {"permissions": permissions and permissions.lower(), "options": pairs or None}


def _started(sandbox: str, name: str) -> Agent:
    for agent in (box := Sandbox.get(sandbox)).agents():
        if agent.name == name:
            return agent
    raise AgentNotFoundError(f"no agent {name!r} has been started in {box.name or box.id}")


@app.command()
def ls(
    sandbox: Annotated[str | None, Argument(help="List those started in this one.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """List the agents that can be run, or those in a sandbox."""
    if sandbox:
        found = [each._info for each in Sandbox.get(sandbox).agents()]
        rows = [each | {"requests": [it["id"] for it in each["requests"]]} for each in found]
        columns = ("name", "program", "state", "requests", "started")
    else:
        found = [vars(each) for each in Agent.definitions()]
        rows = [each | {"keys": list(each["keys"])} for each in found]
        columns = ("name", "built_in", "image", "command", "keys")
    print_json(found) if as_json else print_table(rows, columns)


@app.command(cls=flags.TakesACommand)
def register(
    name: Annotated[str, Argument(help="A name for it.")],
    command: flags.Words = None,
    image: Annotated[str | None, Option(help="An image that has it.")] = None,
    terminal: Annotated[str | None, Option(help="The command for its own interface.")] = None,
    key: Annotated[
        list[str] | None, Option(metavar="SECRET=HOST", help="It needs one of these. Repeatable.")
    ] = None,
    env: flags.Env = None,
    options: Options = None,
    auth_method: Annotated[str | None, Option(help="For the protocol's `authenticate`.")] = None,
) -> None:
    """Add an agent whose command speaks the Agent Client Protocol."""
    keys: dict[str, list[str]] = {}
    for secret, _, host in (each.partition("=") for each in key or ()):
        keys.setdefault(secret, []).extend([host] * bool(host))
    try:
        own = shlex.split(terminal) if terminal else None
    except ValueError as error:
        raise InvalidArgumentError(f"--terminal {terminal!r}: {error}") from None
    how: dict[str, Any] = {"keys": keys, "env": flags.env_from(env), "auth_method": auth_method}
    how["options"] = settings_from(None, options)["options"]
    Agent.register(name, command or [], terminal=own, image=image, **how)


@app.command()
def unregister(name: Kind) -> None:
    """Remove an agent that was registered."""
    Agent.unregister(name)


@app.command()
def start(
    sandbox: flags.Box,
    agent: Kind,
    name: Annotated[str | None, Option(help="For a second of a kind.")] = None,
    cwd: flags.Cwd = None,
    env: flags.Env = None,
    user: flags.User = None,
    permissions: Permissions = None,
    options: Options = None,
    as_json: flags.AsJson = False,
) -> None:
    """Start an agent in a sandbox, and print its name."""
    how, variables = settings_from(permissions, options), flags.env_from(env)
    made = Sandbox.get(sandbox).agent(agent, name=name, cwd=cwd, env=variables, user=user, **how)
    print_json(made._info) if as_json else print(made.name)


def _see_through(agent: Agent, turn: Turn, detach: bool, as_json: bool) -> None:
    if detach:
        print_json({"id": turn.id, "offset": turn._offset}) if as_json else print(turn.id)
        return
    end = follow(agent, turn, Narrator(as_json))
    raise typer.Exit(int(not end or end.stop_reason != "end_turn"))


@app.command()
def prompt(
    sandbox: flags.Box,
    name: Name,
    text: Text,
    detach: Detach = False,
    as_json: flags.AsJson = False,
) -> None:
    """Give an agent work, and follow it. It is started if need be."""
    box = Sandbox.get(sandbox)
    agent = next((each for each in box.agents() if each.name == name), None) or box.agent(name)
    _see_through(agent, agent.prompt(text_from(text)), detach, as_json)


@app.command()
def steer(
    sandbox: flags.Box,
    name: Name,
    text: Text,
    detach: Detach = False,
    as_json: flags.AsJson = False,
) -> None:
    """Tell an agent more while it works."""
    agent = _started(sandbox, name)
    _see_through(agent, agent.steer(text_from(text)), detach, as_json)


@app.command()
def cancel(sandbox: flags.Box, name: Name) -> None:
    """End the turn that runs, and drop those that wait."""
    _started(sandbox, name).cancel()


@app.command()
def answer(
    sandbox: flags.Box,
    name: Name,
    request: Annotated[str, Argument(help="A permission request's id.")],
    option: Annotated[str, Argument(help="allow, deny, or an option's id.")],
) -> None:
    """Answer a permission request."""
    _started(sandbox, name).answer(request, option)


@app.command()
def logs(
    sandbox: flags.Box,
    name: Name,
    follows: Annotated[bool, Option("--follow", "-f", help="Go on until it ends.")] = False,
    offset: Annotated[int, Option(help="Only those after the event with this offset.")] = 0,
    as_json: flags.AsJson = False,
) -> None:
    """Print an agent's history."""
    narrator = Narrator(as_json)
    for event in _started(sandbox, name).events(offset, follow=follows):
        narrator.tell(event)


@app.command()
def restart(sandbox: flags.Box, name: Name) -> None:
    """Kill an agent and start it again. It takes up its session, if it can."""
    _started(sandbox, name).restart()


@app.command()
def rm(sandbox: flags.Box, name: Name) -> None:
    """Kill an agent, with all that it started, and forget its history."""
    _started(sandbox, name).delete()
