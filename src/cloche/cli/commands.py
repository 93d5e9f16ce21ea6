"""run, exec, shell, logs and kill."""

import base64
import json
import os
import posixpath
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from cloche import InvalidArgumentError, PathNotFoundError, ProcessNotFoundError, Sandbox
from cloche.cli import options as flags
from cloche.cli import policies, upkeep
from cloche.cli.attach import run_attached, show, view
from cloche.cli.display import print_json

app = typer.Typer()
# Not the signal module's numbers, which are this machine's.
_LINUX_SIGNALS = {"HUP": 1, "INT": 2, "QUIT": 3, "KILL": 9, "USR1": 10, "USR2": 12, "TERM": 15}
_LINUX_SIGNALS |= {"CONT": 18, "STOP": 19}
ProcessId = Annotated[str | None, Argument(help="A command's id (default: the latest).")]


@app.command(cls=flags.TakesACommand)
def run(
    command: flags.Words = None,
    copy: Annotated[
        list[Path] | None,
        Option(
            help="Copy this into the guest's home first, and run in the first folder. Repeatable."
        ),
    ] = None,
    image: flags.Image = None,
    entrypoint: flags.Entrypoint = False,
    template: flags.FromTemplate = None,
    snapshot: flags.FromSnapshot = None,
    files_only: flags.FilesOnly = False,
    engine: flags.Engine = None,
    init: flags.Init = None,
    nested: flags.Nested = None,
    cpus: flags.Cpus = None,
    memory_mib: flags.MemoryMib = None,
    disk_mib: flags.DiskMib = None,
    network: policies.Network = None,
    allow: policies.Allow = None,
    deny: policies.Deny = None,
    secrets: policies.Secrets = None,
    volumes: upkeep.Volumes = None,
    folders: upkeep.Folders = None,
    queue_timeout: upkeep.QueueTimeout = None,
    region: flags.Region = None,
    labels: flags.Labels = None,
    env: flags.Env = None,
    cwd: flags.Cwd = None,
    user: flags.User = None,
    timeout: flags.Timeout = None,
    tty: flags.Tty = False,
    no_stdin: flags.NoStdin = False,
    as_json: flags.AsJson = False,
) -> None:
    """Run a command in a throwaway sandbox."""
    command = flags.command_from(command, entrypoint)
    for path in copy or ():
        if not path.exists():
            raise PathNotFoundError(f"--copy {path}: no such file or folder", "Check the path.")
    options: dict[str, Any] = {"cpus": cpus, "memory_mib": memory_mib, "disk_mib": disk_mib}
    options |= {"image": image, "snapshot": snapshot, "memory": False if files_only else None}
    options |= {"template": template, "engine": engine, "init": init, "nested": nested}
    options |= {"network": policies.policy_from(network, allow, deny), "secrets": secrets or None}
    options |= {"region": region, "labels": flags.labels_from(labels)}
    options["queue_timeout"] = upkeep.seconds(queue_timeout, "--queue-timeout") or None
    options["volumes"], variables = upkeep.mounts_from(volumes, folders), flags.env_from(env)
    with Sandbox.create(throwaway=True, **options) as box:
        copies = [
            box.files.upload(path, f"./{Path(os.path.abspath(path)).name}", user=user)
            for path in copy or ()
        ]
        folders = [each.path for each in copies if each.kind == "directory"]
        if folders and not (cwd or "").startswith("~"):
            cwd = posixpath.join(folders[0], cwd or "")
        how = {"cwd": cwd, "env": variables, "user": user, "timeout": timeout}
        how["entrypoint"] = entrypoint
        code = run_attached(box, command, tty=tty, no_stdin=no_stdin, as_json=as_json, **how)
    raise typer.Exit(code)


@app.command("exec", cls=flags.TakesACommand)
def exec_(
    sandbox: flags.Box,
    command: flags.Words = None,
    entrypoint: flags.Entrypoint = False,
    env: flags.Env = None,
    cwd: flags.Cwd = None,
    user: flags.User = None,
    timeout: flags.Timeout = None,
    tty: flags.Tty = False,
    no_stdin: flags.NoStdin = False,
    detach: Annotated[
        bool, Option("--detach", "-d", help="Print the command's id and return.")
    ] = False,
    as_json: flags.AsJson = False,
) -> None:
    """Run a command in a sandbox."""
    command, box = flags.command_from(command, entrypoint), Sandbox.get(sandbox)
    how: dict[str, Any] = {"cwd": cwd, "env": flags.env_from(env), "user": user}
    how |= {"timeout": timeout, "entrypoint": entrypoint}
    if detach:
        process = box.start(command, pty=tty, **how)
        print_json(process._info) if as_json else print(process.id)
        return
    raise typer.Exit(run_attached(box, command, tty=tty, no_stdin=no_stdin, as_json=as_json, **how))


@app.command()
def shell(
    sandbox: Annotated[str | None, Argument(help="An id or a name (default: a throwaway).")] = None,
    user: flags.User = None,
) -> None:
    """Open a shell in a sandbox."""
    box = Sandbox.create(throwaway=True) if sandbox is None else Sandbox.get(sandbox)
    try:
        code = run_attached(
            box, 'exec "$SHELL" -l', tty=os.isatty(0), no_stdin=False, as_json=False, user=user
        )
    finally:
        if sandbox is None:
            box.delete()
    raise typer.Exit(code)


@app.command()
def attach(
    sandbox: flags.Box,
    process: ProcessId = None,
    read_only: Annotated[bool, Option("--read-only", help="Watch, and type nothing.")] = False,
) -> None:
    """Join a terminal that is running, with its scrollback. Ctrl-] leaves it running."""
    box = Sandbox.get(sandbox)
    running = (each for each in box.processes() if each.state == "running" and each._info["pty"])
    if not (found := [box.process(process)] if process else list(running)):
        hint = "Start one with `cloche shell BOX`, or `cloche exec --detach --tty BOX bash`."
        raise ProcessNotFoundError("no terminal is running in this sandbox", hint)
    with found[-1].attach(read_only=read_only) as terminal:
        raise typer.Exit(view(terminal, read_only))


@app.command()
def logs(
    sandbox: flags.Box,
    process: ProcessId = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until it ends.")] = False,
    offset: Annotated[int, Option(help="Skip this many bytes.")] = 0,
    as_json: flags.AsJson = False,
) -> None:
    """Print a command's output."""
    box = Sandbox.get(sandbox)
    if not (found := [box.process(process)] if process else box.processes()):
        raise ProcessNotFoundError(
            "no command has run in this sandbox", "Start one with `cloche exec`."
        )
    for chunk in found[-1].output(offset, follow=follow):
        if as_json:
            print(
                json.dumps(vars(chunk) | {"data": base64.b64encode(chunk.data).decode()}),
                flush=True,
            )
        else:
            show(chunk)


@app.command()
def kill(
    sandbox: flags.Box,
    process: Annotated[str, Argument(help="A command's id.")],
    name: Annotated[str | None, Option("--signal", "-s", help="Send this signal instead.")] = None,
) -> None:
    """Kill a command and all that it started."""
    found = Sandbox.get(sandbox).process(process)
    if name is None:
        found.kill()
    elif name.isdecimal():
        found.signal(int(name))
    elif (bare := name.upper().removeprefix("SIG")) in _LINUX_SIGNALS:
        found.signal(_LINUX_SIGNALS[bare])
    else:
        raise InvalidArgumentError(
            f"{name!r} is no signal", f"Give a number, or one of {', '.join(_LINUX_SIGNALS)}."
        )
