"""The net group."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

from cloche import InvalidArgumentError, Sandbox
from cloche.cli import options as flags
from cloche.cli import policies
from cloche.cli.display import plain, print_fields, print_json, print_table

app = typer.Typer(help="What a sandbox may reach, and what it has tried.", no_args_is_help=True)
Rules = Annotated[list[str], Argument(help="Such as example.com, or 'GET example.com/v1'.")]


def _print(policy: str | dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(policy)
        return
    if isinstance(policy, str):
        print(policy)
        return
    for key, value in policy.items():
        for each in value if isinstance(value, list) else [value]:
            print(key, plain(" -> ".join(each.values()) if isinstance(each, dict) else each))


@app.command()
def show(sandbox: flags.Box, as_json: flags.AsJson = False) -> None:
    """Print its policy."""
    _print(Sandbox.get(sandbox).network.get(), as_json)


@app.command("set")
def set_(
    sandbox: flags.Box,
    policy: Annotated[str | None, Argument(help=f"{policies.WHAT}. - reads that.")] = None,
    allow: policies.Allow = None,
    deny: policies.Deny = None,
    as_json: flags.AsJson = False,
) -> None:
    """Replace its whole policy. Connections that the new one refuses are cut."""
    if (chosen := policies.policy_from(policy, allow, deny)) is None:
        raise InvalidArgumentError("no policy is given", f"Give {policies.WHAT}.")
    _print(Sandbox.get(sandbox).network.set(chosen), as_json)


@app.command()
def allow(sandbox: flags.Box, rules: Rules, as_json: flags.AsJson = False) -> None:
    """Add rules that allow."""
    _print(Sandbox.get(sandbox).network.allow(*rules), as_json)


@app.command()
def deny(sandbox: flags.Box, rules: Rules, as_json: flags.AsJson = False) -> None:
    """Add rules that deny. They win over all that allow."""
    _print(Sandbox.get(sandbox).network.deny(*rules), as_json)


@app.command()
def rm(sandbox: flags.Box, rules: Rules, as_json: flags.AsJson = False) -> None:
    """Take rules out, whether they allow or deny."""
    _print(Sandbox.get(sandbox).network.remove(*rules), as_json)


@app.command()
def explain(
    sandbox: flags.Box,
    url: Annotated[str, Argument(help="Such as https://example.com/v1, or tcp://HOST:PORT.")],
    method: Annotated[str, Option("--method", "-X", help="The request's.")] = "GET",
    as_json: flags.AsJson = False,
) -> None:
    """Give the verdict on a URL, and its rule. The exit code is 1 if it is denied."""
    found = Sandbox.get(sandbox).network.explain(url, method)
    print_json(vars(found)) if as_json else print_fields(
        {k: v for k, v in vars(found).items() if v}
    )
    raise typer.Exit(0 if found.allowed else 1)


@app.command()
def log(
    sandbox: flags.Box,
    denied: Annotated[bool, Option("--denied", help="Only what was refused.")] = False,
    as_json: flags.AsJson = False,
) -> None:
    """List its connections, with their verdicts and bytes."""
    entries = [e for e in Sandbox.get(sandbox).network.log() if not (denied and e.allowed)]
    if as_json:
        print_json([vars(each) for each in entries])
        return
    rows = []
    for each in entries:
        request = each.method and f"{each.method} {each.path} {each.status or ''}".strip()
        request = request and request + "".join(f" +{name}" for name in each.secrets)
        why = each.error or (("open" if each.open else None) if each.allowed else each.reason)
        rows.append(vars(each) | {"note": ": ".join(filter(None, (request, why)))})
    columns = ("time", "verdict", "protocol", "host", "port", "sent", "received", "rule", "note")
    print_table(rows, columns)


@app.command()
def suggest(
    sandbox: flags.Box,
    allowed_only: Annotated[
        bool, Option("--allowed-only", help="Leave out what was refused for want of a rule.")
    ] = False,
    as_json: flags.AsJson = False,
) -> None:
    """Print the smallest allowlist that covers its log, as a policy's file."""
    print_json(Sandbox.get(sandbox).network.suggest(refused=not allowed_only))
