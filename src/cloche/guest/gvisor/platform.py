"""Puts the parts for gVisor together."""

from __future__ import annotations

import os

from cloche.guest import identity, root
from cloche.guest.children import Children
from cloche.guest.gvisor import shadow, sudo_server
from cloche.guest.gvisor.catcher import GvisorCatcher
from cloche.guest.gvisor.family import GvisorFamily
from cloche.guest.gvisor.guard import Guard
from cloche.guest.linux_unsafe import mount
from cloche.guest.loop import Loop
from cloche.guest.platform import Platform
from cloche.guest.small_files import write

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cloche.guest.link import Message


def prepare(python: list[str]) -> tuple[str, list[str]]:
    """Called by boot.py. Returns the program and the command line that the agent runs as."""
    python = shadow.lay_out(python)
    client = f"{' '.join(python)} {root.AGENT}/start.pyc gvisor.sudo_client"
    write(f"{root.AGENT}/sudo", f'#!/bin/sh\nexec {client} "$@"\n')
    os.chmod(f"{root.AGENT}/sudo", 0o755)
    return python[0], python


class ThisPlatform(Platform):
    dates_every_change = False

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        mount("cgroup", root.CGROUPS, "cgroup", 0, "pids")
        self.changes = root.assemble(shadow.SHADOW)
        identity.cover_boot_id()
        self.catcher = GvisorCatcher()

    def serve(self, children: Children) -> None:
        self._guard = Guard(self._loop, children)
        sudo_server.listen(self._loop, children)

    def new_family(self, name: str) -> GvisorFamily:
        self._guard.wake()
        return GvisorFamily(root.CGROUPS, name)

    def settle(self, request: Message, children: Children) -> None:
        self._guard.limit_tasks(request["max_tasks"])
        identity.take(request["hostname"])
