"""Other people's clients, which the host's apt installs when a test first needs them."""

import fcntl
import os
import shutil
import subprocess

from .installation import ROOT


def need(**packages):
    """Takes each program's package. Returns the first program's path."""
    (ROOT / ".cache").mkdir(exist_ok=True)
    with (ROOT / ".cache/apt.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if missing := {package for name, package in packages.items() if not shutil.which(name)}:
            apt = [*["sudo"] * bool(os.geteuid()), "env", "DEBIAN_FRONTEND=noninteractive"]
            for words in (["update"], ["install", "--yes", "--no-install-recommends", *missing]):
                subprocess.run([*apt, "apt-get", "-qq", *words], check=True)
    return shutil.which(next(iter(packages)))
