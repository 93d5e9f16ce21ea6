"""usage, stats and the audit group."""

import datetime
import re
import time
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from cloche import Audit, InvalidArgumentError, Sandbox, Usage
from cloche.cli import options as flags
from cloche.cli import settings, upkeep
from cloche.cli.display import (
    note,
    plain,
    print_fields,
    print_json,
    print_table,
    size,
    write_safely,
)

app = typer.Typer()
audit = typer.Typer(help="Who did what, from where, with what result.")
_WHEN = "A date or a time in ISO form, UTC by default, or how long ago, such as 7d."
Since = Annotated[str | None, Option(metavar="WHEN", help=_WHEN)]
Until = Annotated[str | None, Option(metavar="WHEN", help="Up to then, and without it.")]
Server = Annotated[bool, Option("--server", help="The log of requests that were no team's.")]


def _moment(text: str | None, flag: str) -> float | None:
    if text is None:
        return None
    if re.fullmatch(r"[\d.]+ ?[smhd]", text := text.strip().lower()):
        return time.time() - (upkeep.seconds(text, flag) or 0)
    try:
        moment = datetime.datetime.fromisoformat(text.upper().replace("Z", "+00:00"))
    except ValueError:
        raise InvalidArgumentError(
            f"{flag} {text!r} is no time", "Give 2026-03-01, or 7d."
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or datetime.timezone.utc).timestamp()


def _times(since: str | None, until: str | None) -> dict[str, Any]:
    return {"since": _moment(since, "--since"), "until": _moment(until, "--until")}


@app.command()
def usage(
    by: Annotated[str, Option(help="team, key, sandbox or tag:KEY.")] = "team",
    of: Annotated[
        str | None, Option(help="Only the group with this id, or this tag's value.")
    ] = None,
    interval: Annotated[str | None, Option(help="day or hour.")] = None,
    since: Since = None,
    until: Until = None,
    limits: Annotated[
        bool, Option("--limits", help="Show limits, and what is used of each.")
    ] = False,
    team: settings.Team = None,
    all_teams: Annotated[bool, Option("--all-teams", help="For the operator.")] = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    as_json: flags.AsJson = False,
) -> None:
    """Show what was used and what it cost, by default in this month."""
    if limits:
        return _show_limits(team, as_json)
    kind, colon, key = by.partition(":")
    asked: dict[str, Any] = _times(since, until) | {
        "by": kind.lower() + colon + key,
        "of": of,
        "team": team,
    }
    asked |= {"interval": interval and interval.lower(), "all_teams": all_teams}
    if as_csv:
        return write_safely("stdout", Usage.csv(**asked).replace("\r\n", "\n"))
    found = [vars(each) for each in Usage.report(**asked)]
    amounts = (
        "cpu_seconds",
        "memory_gib_hours",
        "storage_gib_hours",
        "bytes_in",
        "bytes_out",
        "cost",
    )
    rows = [row | {name: round(row[name], 4) for name in amounts} for row in found]
    columns = ("group", "name", *["start"] * bool(interval), *amounts, "currency")
    return print_json(found) if as_json else print_table(rows, columns)


def _show_limits(team: str | None, as_json: bool) -> None:
    found = vars(Usage.allowance(team=team))
    rows = [
        {"of": who, "what": name, "used": used and round(used, 4), "limit": most}
        for who in ("team", "key")
        for name, most in (found[who]["limits"].items() if found[who] else ())
        if (used := found[who]["used"].get(name)) is not None or most is not None
    ]
    print_json(found) if as_json else print_table(rows, ("of", "what", "used", "limit"))


@app.command()
def stats(sandbox: flags.Box, as_json: flags.AsJson = False) -> None:
    """Show the CPU and memory that a sandbox uses now."""
    now = Sandbox.get(sandbox).stats()
    shown = {"cpu": round(now.cpu, 3), "memory": size(now.memory_bytes)}
    traffic = {"bytes_in": now.bytes_in, "bytes_out": now.bytes_out}
    print_json(vars(now)) if as_json else print_fields({**shown, **traffic})


@audit.command()
def ls(
    actor: Annotated[str | None, Option(help="A key's name, or a person's.")] = None,
    operation: Annotated[str | None, Option(help="Such as create_sandbox.")] = None,
    target: Annotated[str | None, Option(help="An id.")] = None,
    outcome: Annotated[str | None, Option(help="ok, refused or failed.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, Option(min=1)] = 50,
    team: settings.Team = None,
    server: Server = False,
    as_json: flags.AsJson = False,
) -> None:
    """List the latest entries, the newest last."""
    wanted: dict[str, Any] = _times(since, until) | {
        "actor": actor,
        "operation": operation,
        "target": target,
    }
    wanted |= {"outcome": outcome and outcome.lower(), "team": team, "server": server}
    found = [vars(each) for each in reversed(Audit.list(limit=limit, **wanted))]
    columns = ("id", "time", "actor", "address", "operation", "target", "outcome", "code")
    print_json(found) if as_json else print_table(found, columns)


@audit.command()
def export(
    file: Annotated[Path, Argument(help="JSON lines, or CSV if its name ends in .csv.")],
    since: Since = None,
    until: Until = None,
    team: settings.Team = None,
    server: Server = False,
) -> None:
    """Write the log to a file."""
    Audit.export(file, team=team, server=server, **_times(since, until))


@audit.command()
def verify(
    file: Annotated[Path | None, Argument(help="An export, in place of the server's log.")] = None,
    expect: Annotated[
        str | None, Option(metavar="HASH", help="A head that it printed before.")
    ] = None,
    team: settings.Team = None,
    server: Server = False,
    as_json: flags.AsJson = False,
) -> None:
    """Check the hash chain. The exit code is 1 if it is broken."""
    found = Audit.verify(file, expect=expect, team=team, server=server)
    if as_json:
        print_json(vars(found))
    elif found.ok:
        print(f"{found.entries} entries are sound, from {plain(found.first or 1)} on")
        print(f"The head is {plain(found.head)}")
    else:
        note(f"the audit log is broken: {plain(found.problem)}")
    raise typer.Exit(not found.ok)
