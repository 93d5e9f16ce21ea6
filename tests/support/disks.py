"""Small disks, as shell lines that mount one on the folder that follows, and filling them."""

import contextlib
import os
import shlex
import subprocess

import pytest

from cloche.engines.microvm.jail import bundled
from cloche.images.assets import Assets

from .installation import ASSETS


def tmpfs(size_mib):
    return f"mount -t tmpfs -o size={size_mib}m small"


def ext4(file, size_mib):
    """Precondition: the microVM engine has been set up, since its mke2fs is used."""
    if os.geteuid():
        pytest.skip("only root can mount a disk")
    tools = Assets(ASSETS).builds["microvm"] / Assets(ASSETS).fetched("microvm") / "tools"
    making = [*bundled(tools, "mke2fs"), "-qm0", "-b4096", "-Oextent", file, f"{size_mib}M"]
    subprocess.run(making, check=True)
    return f"mount -t ext4 -o loop {shlex.quote(str(file))}"


def home_on(mounting, root):
    """Shell steps that make a home with no pool on that disk, and enter it."""
    root, assets = shlex.quote(str(root)), shlex.quote(str(ASSETS))
    making = [f"ln -s {assets} assets", "echo pool.size=0 > config.toml"]
    return [f"{mounting} {root}", f"cd {root}", *making]


@contextlib.contextmanager
def filled(home, leaving_mib=0):
    with (home / "filler").open("wb", buffering=0) as file:
        with contextlib.suppress(OSError):
            while True:
                file.write(bytes(1 << 20))
        file.truncate(file.tell() - (leaving_mib << 20))
    try:
        yield
    finally:
        (home / "filler").unlink()
