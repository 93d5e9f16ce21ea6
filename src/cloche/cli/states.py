"""pause, resume, stop, update, diff and rewind."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from cloche import InvalidArgumentError, Sandbox
from cloche.cli import options as flags
from cloche.cli import upkeep
from cloche.cli.display import plain, print_json, write_safely

app = typer.Typer()
Boxes = Annotated[list[str], Argument(help="Ids or names.")]
Saved = Annotated[str, Argument(help="A snapshot's id or name.")]


@app.command()
def pause(sandboxes: Boxes) -> None:
    """Keep sandboxes' memory and files on disk, and free their CPU and RAM."""
    for box in [Sandbox.get(each) for each in sandboxes]:
        box.pause()


@app.command()
def stop(sandboxes: Boxes) -> None:
    """End sandboxes' processes, and keep their files."""
    for box in [Sandbox.get(each) for each in sandboxes]:
        box.stop()


@app.command()
def resume(
    sandboxes: Boxes,
    cpus: Annotated[int | None, Option(help="CPUs.")] = None,
    memory_mib: Annotated[int | None, Option(help="Memory.")] = None,
    disk_mib: Annotated[int | None, Option(help="Disk.")] = None,
    engine: Annotated[str | None, Option(help="microvm or gvisor.")] = None,
    init: flags.Init = None,
) -> None:
    """Wake sandboxes now, or bring failed ones back. The flags need one that is stopped."""
    for box in [Sandbox.get(each) for each in sandboxes]:
        box.resume(cpus=cpus, memory_mib=memory_mib, disk_mib=disk_mib, engine=engine, init=init)


@app.command()
def update(
    sandbox: flags.Box,
    tags: flags.Tags = None,
    untag: Annotated[list[str] | None, Option(metavar="KEY", help="Take this tag away.")] = None,
    lifetime: upkeep.Lifetime = None,
    on_expiry: upkeep.OnExpiry = None,
    idle_timeout: upkeep.IdleTimeout = None,
    snapshot_every: upkeep.SnapshotEvery = None,
    keep: upkeep.Keep = None,
    keep_for: upkeep.KeepFor = None,
) -> None:
    """Change a sandbox's tags, lifetime, idle time-out or automatic snapshots."""
    box = Sandbox.get(sandbox)
    changes = upkeep.expiry_from(lifetime, on_expiry, idle_timeout)
    schedule = upkeep.schedule_from(snapshot_every, keep, keep_for, box.auto_snapshots)
    changes["auto_snapshots"] = schedule
    if tags or untag:
        kept = {key: value for key, value in box.tags.items() if key not in (untag or ())}
        changes["tags"] = kept | flags.tags_from(tags)
    if all(each is None for each in changes.values()):
        raise InvalidArgumentError("no change is given", "`cloche update --help` lists them.")
    box.update(**changes)


@app.command()
def diff(
    sandbox: flags.Box,
    snapshot: Saved,
    path: Annotated[str | None, Argument(help="Only this absolute path.")] = None,
    patch: Annotated[bool, Option("--patch", "-p", help="Print a unified diff.")] = False,
    as_json: flags.AsJson = False,
) -> None:
    """List the files that were added, changed and removed since a snapshot."""
    changes = Sandbox.get(sandbox).diff(snapshot, path, patch=patch)
    if as_json:
        print_json([vars(each) for each in changes])
    for each in () if as_json else changes:
        if not each.patch:
            print(f"{each.change:<8} {plain(each.path)}{'/' * (each.kind == 'directory')}")
        elif sys.stdout.isatty():
            write_safely("stdout", each.patch)
        else:
            sys.stdout.flush()
            sys.stdout.buffer.write(each.patch.encode(errors="surrogateescape"))


@app.command()
def rewind(sandbox: flags.Box, snapshot: Saved, files_only: flags.FilesOnly = False) -> None:
    """Put a sandbox back as it was in a snapshot. What it has done since is lost."""
    Sandbox.get(sandbox).rewind(snapshot, memory=False if files_only else None)
