"""A backup's files. They are gathered as hard links, and then copied at leisure."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
from pathlib import Path

from cloche.errors import FileError, InvalidArgumentError
from cloche.home import Home
from cloche.host.records import PROCESSES, RECORD, SandboxRecord
from cloche.system import storage
from cloche.system.programs import ProgramError, run_program
from cloche.system.threads import in_saving_thread

_DEADLINE = 7 * 86400
# What set-up has downloaded or is working on.
_NOT_NEEDED = ("work", "debian")


def check_target(home: Home, target: Path) -> None:
    if not target.is_absolute() or target.resolve().is_relative_to(home.root.resolve()):
        raise InvalidArgumentError("a backup needs an absolute path outside CLOCHE_HOME")
    if os.path.lexists(target) and not (target.is_dir() and not os.listdir(target)):
        raise FileError(f"{target} exists, and is not an empty folder", "Name a new folder.")
    if not os.access(target.parent, os.W_OK):
        raise FileError(f"the server can't write in {target.parent}", "Make that folder first.")


async def stage_sandbox(home: Home, stage: Path, key: str) -> None:
    """One that runs is noted as lost, so that it comes back as it would after a reboot."""

    def work(source: Path, target: Path) -> None:
        record = storage.read_record(SandboxRecord, source / RECORD)
        storage.link_tree(source / PROCESSES, target / PROCESSES)
        if record.saved:
            storage.link_tree(source / record.saved, target / record.saved)
        (target / RECORD).write_text(storage.dump_record(record))

    def patiently() -> None:
        """Old output is dropped at any time."""
        for _ in range(20):
            with contextlib.suppress(FileNotFoundError):
                work(home.sandboxes / key, stage / home.sandboxes.name / key)
                return
            shutil.rmtree(stage / home.sandboxes.name / key, ignore_errors=True)

    await in_saving_thread(patiently)


def _stage_the_rest(home: Home, stage: Path) -> None:
    for path in (home.config, home.api_key, home.secrets_key):
        if path.exists():
            shutil.copy(path, stage)
    for keys in (home.gateway, home.entrances):
        shutil.copytree(keys, stage / keys.name)
    for kind in (home.snapshots, home.volumes, home.images):
        for folder in kind.glob("*"):
            # A volume's content is replaced whole. Once it has gone, there is a newer one.
            while folder.exists():
                with contextlib.suppress(FileNotFoundError):
                    storage.link_tree(folder, stage / kind.name / folder.name)
                    break
                shutil.rmtree(stage / kind.name / folder.name, ignore_errors=True)


async def finish(home: Home, stage: Path, target: Path) -> None:
    """The target appears whole, or not at all."""
    await in_saving_thread(lambda: _stage_the_rest(home, stage))
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    copy: list[str | Path] = ["cp", "--archive", "--sparse=always", "--"]
    assets = [path for path in home.assets.glob("*") if path.name not in _NOT_NEEDED]
    try:
        await run_program([*copy, stage, draft], deadline=_DEADLINE, dies_with_us=True)
        (place := draft / home.assets.name).mkdir()
        if assets:
            await run_program([*copy, *assets, place], deadline=_DEADLINE, dies_with_us=True)
        await in_saving_thread(lambda: storage.publish(draft, target))
    except (ProgramError, OSError) as error:
        message = f"the backup could not be written: {error}"
        raise FileError(message, f"Check the disk of {target.parent}.") from None
    finally:
        await storage.remove_tree(draft)
