"""On cgroup v2, systemd owns the tree: a server must ask it for a branch of its own."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys

from cloche.system.cgroups import CONTROLLERS, usable_cgroup

_ASKED = "CLOCHE_DELEGATED"


def _scope_command() -> list[str]:
    user = ["--user"] if os.geteuid() else []
    options = ["--scope", "--quiet", "--collect", "--no-ask-password", "--property=Delegate=yes"]
    return ["systemd-run", *user, *options]


def delegated_controllers() -> set[str]:
    """What systemd would hand over if it were asked. Nothing, where it isn't there to ask."""
    if usable_cgroup().version != 2 or not shutil.which("systemd-run"):
        return set()
    probe = 'cat "/sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)/cgroup.controllers"'
    try:
        done = subprocess.run(
            [*_scope_command(), "sh", "-c", probe], capture_output=True, timeout=20
        )
    except subprocess.TimeoutExpired:
        return set()
    return set(done.stdout.decode().split()) & set(CONTROLLERS)


def reenter_with_a_cgroup() -> None:
    """Start this process again in a scope of its own, if it needs one and can have one."""
    if not os.environ.pop(_ASKED, None) and not usable_cgroup().folders and delegated_controllers():
        argv = [*_scope_command(), sys.executable, *sys.orig_argv[1:]]
        os.execvpe(argv[0], argv, os.environ | {_ASKED: "1"})
