"""Sets fleets up: their keys, Nomad's jobs, and a whole one on this machine."""

from __future__ import annotations

import shutil
from pathlib import Path

from cloche.errors import FileError

JOBS = Path(__file__).with_name("jobs")


def write_jobs(folder: Path) -> list[Path]:
    """None that is there is replaced, since the operator may have changed it."""
    targets = [folder / each.name for each in sorted(JOBS.iterdir())]
    if there := next(filter(Path.exists, targets), None):
        raise FileError(f"{there} is there already", "Give another folder.")
    try:
        shutil.copytree(JOBS, folder, dirs_exist_ok=True)
    except OSError as error:
        raise FileError(f"{folder} can't be written: {error}") from None
    return targets
