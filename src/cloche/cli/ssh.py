"""ssh, and the ssh-key group."""

import contextlib
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, BadParameter, Option

from cloche import InvalidArgumentError, PathNotFoundError, Sandbox, SetupError, SshKey, Tunnel
from cloche.cli import options as flags
from cloche.cli import ssh_setup
from cloche.cli.display import note, print_fields, print_json, print_table
from cloche.client._sync.connection import Connection
from cloche.client._sync.socket import Socket
from cloche.client.messages import segment
from cloche.text import decode_text

app = typer.Typer()
key = typer.Typer(help="Keys and certificates for the server's SSH port.", no_args_is_help=True)
PublicKey = Annotated[Path, Argument(help="A .pub file.")]
_READ, _MAX_KEY_BYTES = 256 << 10, 32 << 10


@app.command(context_settings={"allow_interspersed_args": False})
def ssh(
    sandbox: Annotated[str | None, Argument(metavar="[USER@]BOX", help="An id or a name.")] = None,
    words: Annotated[list[str] | None, Argument(help="OpenSSH's options, and a command.")] = None,
    config: Annotated[bool, Option("--config", help="Make `ssh BOX.cloche` work.")] = False,
    only_print: Annotated[bool, Option("--print", help="Leave ~/.ssh as it is.")] = False,
    proxy: Annotated[bool, Option("--proxy", help="Carry SSH on stdin and stdout.")] = False,
    endpoint: Annotated[Path | None, Option(hidden=True)] = None,
) -> None:
    """Log in with OpenSSH. The sandbox needs no SSH server."""
    if bool(sandbox) == config or only_print > config:
        raise BadParameter("give a sandbox, or --config", param_hint="BOX")
    if not sandbox:
        print(text := ssh_setup.config_text(), end="", flush=True)
        if not only_print:
            note(f"{ssh_setup.install(text)} now includes this. Try `ssh BOX.cloche`.")
    elif proxy:
        connection = Connection(ssh_setup.read_endpoint(endpoint) if endpoint else None)
        name = segment(sandbox.removesuffix(ssh_setup.SUFFIX))
        _carry(Tunnel(Socket.open(connection, f"/v1/sandboxes/{name}/ssh")))
    else:
        _log_in(sandbox, words or [])


def _log_in(sandbox: str, words: list[str]) -> None:
    if not (program := shutil.which("ssh")):
        raise SetupError("there is no ssh on the PATH", "Install OpenSSH, or use `cloche shell`.")
    user, _, name = sandbox.rpartition("@")
    host, settings = Sandbox.get(name).id + ssh_setup.SUFFIX, ssh_setup.settings(None)
    usual_user = settings.pop("User")
    argv = [program, *(f"-o{name}={value}" for name, value in settings.items())]
    argv += ["-l", user or usual_user, host, *words]
    if sys.platform == "win32":
        raise typer.Exit(subprocess.call(argv))
    os.execv(program, argv)


def _carry(tunnel: Tunnel) -> None:
    def send() -> None:
        with contextlib.suppress(OSError):
            while data := os.read(0, _READ):
                tunnel.write(data)
            tunnel.end()

    threading.Thread(target=send, daemon=True).start()
    with tunnel, contextlib.suppress(OSError), open(1, "wb", closefd=False) as output:
        while data := tunnel.read():
            output.write(data)
            output.flush()


def _public_key(path: Path) -> str:
    """A private key never leaves this machine."""
    try:
        with path.expanduser().open("rb") as file:
            text = decode_text(file.read(_MAX_KEY_BYTES))
    except OSError as error:
        raise PathNotFoundError(f"{path}: {error.strerror}", "Check the path.") from None
    except UnicodeError:
        raise InvalidArgumentError(f"{path} is not text", "Give a .pub file.") from None
    if "PRIVATE KEY" in text or "Private-Lines" in text:
        raise InvalidArgumentError(f"{path} is a private key", "Give the .pub file beside it.")
    return text


@key.command()
def add(
    name: Annotated[str, Argument(help="What to call it.")],
    file: PublicKey,
    as_json: flags.AsJson = False,
) -> None:
    """Let a key log in to all of the team's sandboxes."""
    made = SshKey.create(name, _public_key(file))
    print_json(made._info) if as_json else print(made.fingerprint)


@key.command()
def ls(as_json: flags.AsJson = False) -> None:
    """List registered keys."""
    found = [each._info for each in SshKey.list()]
    print_json(found) if as_json else print_table(found, ("name", "fingerprint", "created"))


@key.command()
def rm(keys: Annotated[list[str], Argument(help="Ids or names.")]) -> None:
    """Remove keys, and cut their connections. If one is unknown, none is removed."""
    for each in [SshKey.get(each) for each in keys]:
        each.delete()


@key.command()
def sign(
    sandbox: flags.Box,
    file: PublicKey,
    expires_in: Annotated[float | None, flags.expiring("an hour")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Print a certificate that lets a key log in to one sandbox, for a while."""
    made = Sandbox.get(sandbox).ssh_certificate(_public_key(file), expires_in=expires_in)
    print_json(vars(made)) if as_json else print(made.certificate)
    if not as_json:
        note(f"save it as KEY-cert.pub, then: ssh -i KEY -p {made.port} {made.user}@{made.host}")


@key.command()
def server(as_json: flags.AsJson = False) -> None:
    """Print the SSH port's address and its host key."""
    (print_json if as_json else print_fields)(vars(SshKey.server()))
