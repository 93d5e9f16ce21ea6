"""forward, and the port group."""

import contextlib
import json
import queue
import re
from typing import Annotated

import typer
from typer import Argument, Option

from cloche import ClocheError, InvalidArgumentError, PublishedPort, Sandbox, SandboxNotFoundError
from cloche.cli import options as flags
from cloche.cli.display import note, print_json, print_table

app = typer.Typer()
port = typer.Typer(help="Raw TCP ports that the server opens.", no_args_is_help=True)
_PAIR = re.compile(r"(?:(?:\[([^]]+)\]:|([^:]+):)?([0-9]{1,5}):)?([0-9]{1,5})")


def _joined(host: str, number: int) -> str:
    return f"[{host}]:{number}" if ":" in host else f"{host}:{number}"


def _pair(text: str) -> tuple[str, int, int]:
    if not (found := _PAIR.fullmatch(text.strip())):
        raise InvalidArgumentError(f"{text!r} is not [[ADDRESS:]LOCAL:]REMOTE", "Try 8080:3000.")
    return found[1] or found[2] or "127.0.0.1", int(found[3] or found[4]), int(found[4])


@app.command()
def forward(
    sandbox: flags.Box,
    pairs: Annotated[
        list[str], Argument(metavar="[[ADDRESS:]LOCAL:]REMOTE...", help="LOCAL 0 takes any port.")
    ],
    as_json: flags.AsJson = False,
) -> None:
    """Lead ports of this machine into a sandbox, until interrupted."""
    wanted, box = [_pair(each) for each in pairs], Sandbox.get(sandbox)
    errors: queue.Queue[ClocheError] = queue.Queue()
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        for address, local, remote in wanted:
            made = box.ports.forward(remote, local, address=address, on_error=errors.put)
            stack.enter_context(made)
            shown = {"address": made.address, "local_port": made.port, "port": remote}
            line = f"{_joined(made.address, made.port)} -> {remote}"
            print(json.dumps(shown) if as_json else line, flush=True)
        while True:
            # On Windows, only a wait with an end can be interrupted.
            with contextlib.suppress(queue.Empty):
                if isinstance(error := errors.get(timeout=1), SandboxNotFoundError):
                    raise error
                note(error.message)


def _row(published: PublishedPort) -> dict[str, object]:
    return vars(published) | {"address": _joined(published.host, published.host_port)}


@port.command()
def publish(
    sandbox: flags.Box,
    number: flags.Port,
    dedicated: Annotated[
        str | None, Option(help="ipv4 or ipv6: the same port, on an address of the sandbox's own.")
    ] = None,
    allow_from: Annotated[
        list[str] | None, Option(help="Only from this address or range. Repeatable.")
    ] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Open a port to whoever can reach the server, and print its address."""
    ports, family = Sandbox.get(sandbox).ports, dedicated and dedicated.lower()
    made = ports.publish(number, dedicated=family, allow_from=allow_from or ())
    print_json(vars(made)) if as_json else print(_row(made)["address"])


@port.command()
def ls(sandbox: flags.Box, as_json: flags.AsJson = False) -> None:
    """List a sandbox's published ports."""
    found, columns = (
        Sandbox.get(sandbox).ports.published(),
        ("port", "address", "allow_from", "error"),
    )
    print_json([*map(vars, found)]) if as_json else print_table([*map(_row, found)], columns)


@port.command()
def rm(sandbox: flags.Box, number: flags.Port) -> None:
    """Unpublish a port, and cut its connections."""
    Sandbox.get(sandbox).ports.unpublish(number)


@port.command()
def wait(
    sandbox: flags.Box,
    number: flags.Port,
    timeout: Annotated[float, Option(help="Seconds.")] = 60,
) -> None:
    """Wait until something in the sandbox listens on a port."""
    Sandbox.get(sandbox).wait_for_port(number, timeout)
