"""Holds a vendor's client to docs/migrating.md: each method is there, and is tested or refused."""

import inspect
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from .installation import ROOT
from .outside import NODE, node_modules

_HERE = Path(__file__).parent


def _plain(name):
    """The same for each language, and for the async form."""
    return re.sub(r"^(Async|Sync)|_", "", name).lower()


def check_methods(vendor, listed, called):
    page = (ROOT / "docs/migrating.md").read_text()
    section = page.partition(f"\n## {vendor}\n")[2].partition("\n## ")[0]
    known, excused = set(), {*map(_plain, called)}
    for owners, methods, how in re.findall(r"^\| (.*?) \| (.*?) \| (.*)", section, re.M):
        for owner in re.findall(r"`([\w ]+)`", owners):
            names = {_plain(f"{owner}.{each}") for each in re.findall(r"`(\w+)`", methods)}
            known |= names
            excused |= names if how.startswith("Refused") else set()
    assert listed
    untested = sorted(each for each in listed if _plain(each) not in excused)
    undocumented = sorted(each for each in listed if _plain(each) not in known)
    assert not (untested or undocumented), f"{untested=}\n{undocumented=}"


class Spy:
    """Notes which public methods of some classes are used, whatever kind of method each is."""

    def __init__(self, monkeypatch, classes, inherited=True):
        self.listed, self.called = set(), set()
        for owner, kind in classes.items():
            for name in dir(kind) if inherited else list(vars(kind)):
                inner = inspect.getattr_static(kind, name)
                if name[0] != "_" and callable(getattr(kind, name)) and hasattr(inner, "__get__"):
                    self.listed.add(key := f"{owner}.{name}")
                    monkeypatch.setattr(kind, name, _Noted(inner, key, self.called))

    def check(self, vendor):
        check_methods(vendor, self.listed, self.called)


class _Noted:
    def __init__(self, inner, key, called):
        self._inner, self._key, self._called = inner, key, called

    def __get__(self, instance, owner=None):
        self._called.add(self._key)
        return self._inner.__get__(instance, owner)


def run_node(*words, env, code=0, **options):
    command = [NODE, "--require", _HERE / "only_loopback.cjs", *map(str, words)]
    own = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
    options = {"input": "", "stdout": subprocess.PIPE, "timeout": 280} | options
    done = subprocess.run(command, env=own, stderr=subprocess.PIPE, text=True, **options)
    assert done.returncode == code, f"{done.stdout}\n{done.stderr}"[-5000:]
    return done


def run_beside(packages, program, env):
    """The program can import those packages, and ./spying.mjs."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "node_modules").symlink_to(node_modules(packages) / "node_modules")
        for each in (program, _HERE / "spying.mjs"):
            shutil.copy(each, folder)
        return run_node(program.name, env=env, cwd=folder).stdout


def tour_in_node(vendor, packages, program, env):
    said = run_beside(packages, program, env)
    check_methods(vendor, *json.loads(said.splitlines()[-1]))
