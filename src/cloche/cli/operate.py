"""serve, server, doctor and bench: the commands that act on this machine."""

import os
from pathlib import Path
from typing import Annotated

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
DEFAULT_PORT = 7420
_PARTS = ["engine", "network", "previews", "images", "code", "desktop", "teams"]
_PARTS += ["clients", "lifecycle"]


def _own() -> tuple[Home, Connection]:
    """Whatever CLOCHE_URL says."""
    home = Home.from_environment()
    return home, Connection(Endpoint.own(home))


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = DEFAULT_PORT,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    tls_cert: Annotated[Path | None, Option(help="A PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.")] = None,
    allow_plain_http: Annotated[
        bool, Option("--allow-plain-http", help="Serve off loopback without TLS.")
    ] = False,
) -> None:
    """Serve TCP in the foreground, taking over from the background server."""
    home, connection = _own()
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
        list[str] | None, Option(metavar="PART", help=f"{', '.join(_PARTS)}. Repeatable.")
    ] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Time this machine's sandboxes beside the bare engine, on servers of its own."""
    parts = [*map(str.lower, only or ()), *["network"] * only_network] or _PARTS
    if unknown := set(parts) - set(_PARTS):
        raise InvalidArgumentError(
            f"there is no part {min(unknown)!r}", f"Give {', '.join(_PARTS)}."
        )
    home, connection = _own()
    from cloche.bench.measures import measure_all

    body = {"engine": engine or chosen_engine(), "throwaway": True}
    made = providing.create(connection, "/v1/sandboxes", body)
    connection.call("DELETE", f"/v1/sandboxes/{made['id']}")
    note(f"measuring {made['engine']}, with the isolation {made['isolation']}")
    rows = [vars(row) for row in measure_all(home, made["isolation"], samples, note, parts)]
    print_json(rows) if as_json else print_table(rows, list(rows[0]))
