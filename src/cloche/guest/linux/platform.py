"""Puts the parts for Linux together."""

from __future__ import annotations

import fcntl
import os
import time

from cloche.guest import identity, root
from cloche.guest.children import Children
from cloche.guest.family import SPARE_TASKS
from cloche.guest.linux import machine, systemd, thrash
from cloche.guest.linux.catcher import LinuxCatcher
from cloche.guest.linux.family import COMMANDS, LinuxFamily
from cloche.guest.linux_unsafe import limit_tasks_per_user, stay_in_memory
from cloche.guest.loop import Loop
from cloche.guest.platform import Platform
from cloche.guest.refusal import Refusal
from cloche.guest.small_files import tell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message

_RNDRESEEDCRNG = 0x5207


def prepare(python: list[str]) -> tuple[str, list[str]]:
    """Called by boot.py. Returns the program and the command line that the agent runs as."""
    os.symlink("/usr/bin/sudo.debian", f"{root.AGENT}/sudo")
    # At shutdown, systemd spares a process whose name starts with @.
    return python[0], ["@cloche-agent", *python[1:]]


class ThisPlatform(Platform):
    def __init__(self, loop: Loop) -> None:
        self.changes = machine.set_up()
        identity.cover_boot_id()
        self.catcher = LinuxCatcher()
        machine.offer_kvm()
        self._random = os.open("/dev/urandom", os.O_WRONLY)
        # The port never breaks, so with no server to read it a write would wait for the next one.
        os.set_blocking(1, False)
        thrash.watch(loop)
        _go_first()

    def new_family(self, name: str) -> LinuxFamily:
        return LinuxFamily(name)

    def settle(self, request: Message, children: Children) -> None:
        os.write(self._random, bytes.fromhex(request["seed"]))
        fcntl.ioctl(self._random, _RNDRESEEDCRNG)
        self.set_clock(request)
        limit_tasks_per_user(request["max_tasks"])
        tell(f"{COMMANDS}/pids.max", str(request["max_tasks"] + SPARE_TASKS))
        before = systemd.machine_id()
        identity.take(request["hostname"])
        systemd.follow_identity(children, before)

    def set_clock(self, request: Message) -> Message:
        """It stands still while the machine does. The host's time is older than it looks."""
        if time.time() < request["time"]:
            time.clock_settime(time.CLOCK_REALTIME, request["time"])
        return {}

    def start_init(self, request: Message) -> None:
        if request["name"] != "systemd" or systemd.is_running():
            raise Refusal("unsupported", f"{request['name']!r} can't be started")
        systemd.start()
        _go_first()

    def stand_still(self) -> None:
        systemd.freeze()


def _go_first() -> None:
    """After a restore, and in a fork bomb, the agent must not wait its turn. Children do."""
    stay_in_memory()
    os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))
    os.setpriority(os.PRIO_PROCESS, 0, -15)
