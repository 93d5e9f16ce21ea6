"""serve, server, doctor, bench and some of fleet: the commands that act on this machine."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from cloche import InvalidArgumentError
from cloche.cli import options as flags
from cloche.cli.display import note, plain, print_fields, print_json, print_table
from cloche.client import autostart
from cloche.client._sync import providing
from cloche.client._sync.connection import Connection
from cloche.client.endpoint import Endpoint, chosen_engine
from cloche.home import Home

app = typer.Typer()
server = typer.Typer(help="This user's background server.", no_args_is_help=True)
fleet = typer.Typer()
DEFAULT_PORT = 7420
_PARTS = ["engine", "commands", "crowds", "work", "workloads", "network", "previews", "images"]
_PARTS += ["memory", "code", "desktop", "teams", "clients", "lifecycle"]
_ON_REQUEST = ["fleet", "placement", "soak"]


def _own() -> tuple[Home, Connection]:
    """Whatever CLOCHE_URL says."""
    home = Home.from_environment()
    return home, Connection(Endpoint.own(home))


def _set_up(engine: str | None) -> tuple[Home, dict[str, Any]]:
    """By making a sandbox, which it describes."""
    home, connection = _own()
    body = {"engine": engine or chosen_engine(), "throwaway": True}
    made = providing.create(connection, "/v1/sandboxes", body)
    connection.call("DELETE", f"/v1/sandboxes/{made['id']}")
    return home, made


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = DEFAULT_PORT,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    tls_cert: Annotated[Path | None, Option(help="A PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.")] = None,
    allow_plain_http: Annotated[
        bool, Option("--allow-plain-http", help="Serve off loopback without TLS.")
    ] = False,
    config: Annotated[Path | None, Option(help="In place of the home's config.toml.")] = None,
) -> None:
    """Serve TCP in the foreground, taking over from the background server."""
    home, connection = _own()
    home.config = config or home.config
    if config and not config.is_file():
        raise InvalidArgumentError(f"there is no file {config}", "Check --config.")
    from cloche.server import process
    from cloche.server.listeners import Tcp

    def on_ready(url: str) -> None:
        note(f"serving {url} with the key in {home.api_key}")

    tcp = process.checked_tcp(home, Tcp(host, port, tls_cert, tls_key, allow_plain_http))
    # A client that is attached to the background server may start another before we have the lock.
    for tries_left in reversed(range(5)):
        if autostart.is_locked(home) and connection.call("GET", "/v1/server")["background"]:
            autostart.stop_server(home)
        try:
            return process.serve(home, tcp, in_background=False, on_ready=on_ready)
        except process.HomeInUseError:
            if not tries_left:
                raise
    return None


@server.command()
def start() -> None:
    """Start it now. Any other command starts it when it is needed."""
    autostart.ensure_server(_own()[0])


@server.command()
def stop(
    pause: Annotated[bool, Option("--pause", help="Pause sandboxes, as for a reboot.")] = False,
) -> None:
    """End it. Sandboxes go on running, or paused ones wake, with the next server."""
    home, _ = _own()
    if pause and any(home.machines.glob("*")):
        autostart.ensure_server(home)
    autostart.stop_server(home, pause=pause)


@server.command()
def backup(folder: Annotated[Path, Argument(help="A new folder.")]) -> None:
    """Copy the installation, while it runs, to a folder that can serve as CLOCHE_HOME."""
    body = {"folder": os.path.abspath(folder.expanduser())}
    done = _own()[1].call("POST", "/v1/server/backup", body=body, repeatable=False)
    for key in done["unsaved"]:
        note(f"{key} could not be saved now, and the backup has only what it had saved before")
    raise typer.Exit(bool(done["unsaved"]))


@server.command()
def migrate() -> None:
    """Move the store from SQLite to the PostgreSQL of store.url. Sandboxes go on running."""
    home, _ = _own()
    from cloche.server import process

    autostart.stop_server(home)
    note(f"moved {process.migrate(home)} rows. {home.database} is no longer read")


@server.command()
def unit(
    port: Annotated[int, Option(min=0, max=65535, help="As for `serve`.")] = DEFAULT_PORT,
    host: Annotated[str, Option(help="As for `serve`.")] = "127.0.0.1",
) -> None:
    """Print a systemd unit that serves this installation, and pauses sandboxes at shutdown."""
    home, _ = _own()
    from cloche.server import systemd

    print(systemd.unit(home, [f"--port={port}", f"--host={host}"], of_a_user=os.geteuid() != 0))


@server.command()
def status(as_json: flags.AsJson = False) -> None:
    """Say whether it is running. The exit code is 1 if not."""
    home, connection = _own()
    running = autostart.is_locked(home)
    info = {"running": running, "home": str(home.root)}
    info |= connection.call("GET", "/v1/server") if running else {}
    print_json(info) if as_json else print_fields(info)
    raise typer.Exit(0 if running else 1)


@fleet.command()
def dev(
    hosts: Annotated[int, Option(min=1, max=16, help="How many.")] = 3,
    port: Annotated[int, Option(min=0, max=65535, help="The API's. 0 takes any.")] = 0,
) -> None:
    """Run a whole fleet on this machine, until Ctrl-C. It needs root, and keeps nothing."""
    home, _ = _set_up(None)
    from cloche.server.fleet.local import Plan, run_until_stopped

    run_until_stopped(home, Plan(hosts, port, "pool.size = 1"), note)


@fleet.command()
def keys(folder: Annotated[Path, Argument(help="A new folder.")]) -> None:
    """Make the keys that each of a fleet's servers needs."""
    home, _ = _own()
    from cloche.server.fleet.keys import make_keys

    note(f"the operator's API key is in {make_keys(folder.expanduser(), home).api_key}")


@fleet.command()
def jobs(folder: Annotated[Path, Argument(help="Where to write them.")]) -> None:
    """Write Nomad's job files, and the policy that they need."""
    _own()
    from cloche.server.fleet import write_jobs

    print(*write_jobs(folder.expanduser()), sep="\n")


@app.command()
def doctor(as_json: flags.AsJson = False) -> None:
    """Say what this machine lacks, and how to mend it. The exit code is 1 after an error."""
    home, _ = _own()
    from cloche.server.doctor import examine

    findings = examine(home)
    if as_json:
        print_json([vars(each) for each in findings])
    for each in () if as_json else findings:
        print(f"{each.level:<8} {each.subject:<7} {plain(each.detail)}")
        if each.remedy:
            print(f"{'':<17}{each.remedy}")
    raise typer.Exit(any(each.level == "error" for each in findings))


@app.command()
def bench(
    samples: Annotated[int, Option(min=1, max=10_000, help="For each measure.")] = 30,
    engine: flags.Engine = None,
    only_network: Annotated[bool, Option("--only-network", help="As --only network.")] = False,
    only: Annotated[
        list[str] | None,
        Option(metavar="PART", help=f"{', '.join(_PARTS + _ON_REQUEST)}. Repeatable."),
    ] = None,
    check: Annotated[bool, Option("--check", help="Exit with 1 if a target is missed.")] = False,
    as_json: flags.AsJson = False,
) -> None:
    """Time this machine's sandboxes beside the bare engine, on servers of its own."""
    parts = [*map(str.lower, only or ()), *["network"] * only_network] or _PARTS
    if unknown := set(parts) - {*_PARTS, *_ON_REQUEST}:
        raise InvalidArgumentError(
            f"there is no part {min(unknown)!r}", f"Give {', '.join(_PARTS + _ON_REQUEST)}."
        )
    home, made = _set_up(engine)
    from cloche.bench.measures import measure_all

    note(f"measuring {made['engine']}, with the isolation {made['isolation']}")
    rows = [vars(row) for row in measure_all(home, made["isolation"], samples, note, parts)]
    print_json(rows) if as_json else print_table(rows, list(rows[0]) if rows else [])
    raise typer.Exit(check and any(row["met"] is False for row in rows))
