"""Hands process 1 to systemd. The agent goes on as its child, in the root cgroup."""

from __future__ import annotations

import os
import signal

from cloche.guest import accounts
from cloche.guest.children import Children
from cloche.guest.linux.family import NEVER_KILLED, OOM_SCORE
from cloche.guest.linux_unsafe import adopt_orphans
from cloche.guest.refusal import Refusal
from cloche.guest.root import CGROUPS
from cloche.guest.small_files import read, tell

_PROGRAM = "/lib/systemd/systemd"
_JOURNALS = ("/run/log/journal", "/var/log/journal")


def start() -> None:
    """Returns in the agent's new process. Precondition: no command has been started."""
    if not os.access(_PROGRAM, os.X_OK):
        raise Refusal("unsupported", f"the sandbox has no {_PROGRAM}")
    if os.fork():
        try:
            os.dup2(os.open("/dev/null", os.O_RDWR), 0)
            os.dup2(2, 1)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            os.execve(_PROGRAM, [_PROGRAM], {"TERM": "dumb"})
        finally:
            os._exit(1)
    os.setsid()
    adopt_orphans()
    tell(OOM_SCORE, NEVER_KILLED)


def is_running() -> bool:
    return os.getpid() != 1


def machine_id() -> str:
    return read("/etc/machine-id")[:32].decode(errors="replace")


def follow_identity(children: Children, old_machine_id: str) -> None:
    """journalctl looks only for the present machine id and boot id, and journald keeps the old."""
    for folder in _JOURNALS if old_machine_id.isalnum() else ():
        try:
            os.rename(f"{folder}/{old_machine_id}", f"{folder}/{machine_id()}")
        except OSError:
            pass
    if not is_running():
        return
    children.spawn(
        ["systemctl", "try-restart", "systemd-journald"],
        account=(account := accounts.find("root")),
        cwd="/",
        env=account.environment(),
        stdio=["/dev/null"] * 3,
        family=children.new_family(f"renew-{os.urandom(4).hex()}"),
        on_exit=lambda code: None,
    )


def freeze() -> None:
    tell(f"{CGROUPS}/cgroup.procs", "0")
    for name in os.listdir(CGROUPS):
        if name.endswith((".scope", ".slice")):
            tell(f"{CGROUPS}/{name}/cgroup.freeze", "1")
