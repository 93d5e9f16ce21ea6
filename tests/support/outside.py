"""Other people's Python and npm packages, installed in .cache/ when a test first needs them.

`requirements/NAME.txt` pins a set for pip, and `requirements/NAME.json` is a package.json.
"""

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import playwright

from .installation import ROOT
from .programs import need

NODE = Path(playwright.__file__).with_name("driver") / "node"
"""Playwright's, since a distribution's is too old for the newest clients."""


@contextlib.contextmanager
def _made_once(name, pins):
    """Yields the folder, and whether it has to be filled."""
    folder = (ROOT / ".cache/outside").resolve() / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stamp = folder / "made-from"
        if is_stale := not (stamp.exists() and stamp.read_text() == pins.read_text()):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        yield folder, is_stale
        stamp.write_text(pins.read_text())


def python_with(name, base=sys.executable):
    """The Python of an environment that has that set, and not Cloche."""
    pins = ROOT / f"requirements/{name}.txt"
    with _made_once(f"python-{name}", pins) as (folder, is_stale):
        python = folder / "bin/python"
        if is_stale:
            subprocess.run([base, "-m", "venv", folder], check=True)
            subprocess.run([python, "-m", "pip", "install", "-qq", "-r", pins], check=True)
    return python


def node_env():
    return os.environ | {"PATH": f"{NODE.parent}{os.pathsep}{os.environ['PATH']}"}


def npm(*words, cwd):
    words = [need(npm="npm"), *map(str, words)]
    done = subprocess.run(words, cwd=cwd, env=node_env(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def node_modules(name):
    """A folder whose node_modules has that set."""
    pins = ROOT / f"requirements/{name}.json"
    with _made_once(f"node-{name}", pins) as (folder, is_stale):
        if is_stale:
            shutil.copy(pins, folder / "package.json")
            npm("install", "--no-audit", "--no-fund", "--no-package-lock", cwd=folder)
    return folder
