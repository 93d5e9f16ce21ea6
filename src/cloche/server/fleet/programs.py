"""Nomad, PostgreSQL and SeaweedFS for a local fleet."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from cloche.errors import SetupError
from cloche.images.assets import Assets

_PACKAGES = ("nomad=1.11.3", "postgresql=18", "seaweedfs=4.18")
_NEEDED = ("nomad", "initdb", "postgres", "weed")


def fleet_programs(assets: Assets, say: Callable[[str], object]) -> dict[str, str]:
    """Their paths by name: those on PATH, or else conda-forge's, which are fetched once."""
    folder = assets.root.resolve() / "fleet-programs"
    for path in (None, str(folder / "bin")):
        found = {name: shutil.which(name, path=path) or "" for name in _NEEDED}
        if all(found.values()):
            return found
    if not (
        installer := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    ):
        raise SetupError(
            "a local fleet needs Nomad, PostgreSQL and SeaweedFS",
            f"Install micromamba to have them fetched, or put {', '.join(_NEEDED)} on PATH.",
        )
    say("fetching Nomad, PostgreSQL and SeaweedFS from conda-forge")
    shutil.rmtree(folder, ignore_errors=True)
    argv = [installer, "create", "--quiet", "--yes", "--prefix", str(folder), "--override-channels"]
    done = subprocess.run(
        [*argv, "--channel=conda-forge", *_PACKAGES], capture_output=True, text=True, timeout=3600
    )
    if done.returncode:
        shutil.rmtree(folder, ignore_errors=True)
        raise SetupError(f"{Path(installer).name} failed: {done.stderr[-2000:]}", "Try again.")
    return {name: str(folder / "bin" / name) for name in _NEEDED}
