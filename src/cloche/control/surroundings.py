"""What a server asks about other hosts. These are the answers of one that is alone."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cloche.control.access import Caller
from cloche.control.depot import Depot
from cloche.control.hosts import Hosts
from cloche.control.options import SandboxOptions
from cloche.control.store import Row
from cloche.control.teams.tally import Tally
from cloche.errors import UnsupportedError
from cloche.host.host import Host
from cloche.network.pipes import Pipe

if TYPE_CHECKING:
    from cloche.control.plane import ControlPlane

SendChildren = Callable[[Path, Awaitable[None]], Awaitable[None]]
"""Takes a fork's checkpoint, and what ends when that has been written."""


def _refuse(**options: object) -> None:
    for name in (name for name, value in options.items() if value):
        hint = "Leave it out. docs/fleet.md describes fleets."
        raise UnsupportedError(f"the option {name!r} needs a fleet, and this server is alone", hint)


class Surroundings:
    is_alone = True

    def __init__(self, host: Host, host_id: str) -> None:
        self.host_id, self.depot, self.tally = host_id, Depot(host), Tally(host.capacity)
        self.hosts = Hosts()

    @property
    def is_steward(self) -> bool:
        """Whether it does the chores that are no host's in particular."""
        return True

    async def before_adoption(self, plane: ControlPlane) -> None:
        """The host has yet to look at what earlier servers left."""

    async def after_recovery(self) -> None:
        pass

    async def close(self) -> None:
        pass

    def check_may_run(self) -> None:
        """Raises if this host may start no machine now."""

    def check_region(self, region: str | None, *, is_here: bool = False) -> None:
        """That there is such a region. With `is_here`, that this host is in it."""
        _refuse(region=region)

    async def place(self, caller: Caller, options: SandboxOptions) -> str | None:
        """Returns its region, if the sandbox is to be made on this host."""
        _refuse(region=options.region, labels=options.labels)
        return None

    def check_is_here(self, row: Row) -> None:
        pass

    async def share_out(
        self, parent: Row, ids: Sequence[str], labels: Mapping[str, str] | None
    ) -> tuple[Sequence[str], SendChildren | None]:
        """The children that stay on this host, and what makes the others."""
        _refuse(labels=labels)
        return ids, None

    async def makers(self, key: str | None) -> Mapping[str, str | None]:
        """The id of the key that made that sandbox, or each one."""
        owners = self.tally.owners
        return {each: owners[each].key_id for each in ([key] if key else owners) if each in owners}

    async def wake_elsewhere(self, key: str) -> None:
        """For a sandbox that has no room here. It returns only if it stays."""

    async def dial(self, row: Row, port: int) -> Pipe | None:
        """None for a sandbox of this host's."""
        return None

    async def open_door(self, door: str, caller: Caller, key: str) -> Pipe | None:
        """To that front door of the sandbox's host, for one who has been let in here."""
        return None

    def pool_ready(self, template: Row) -> int:
        """On other hosts."""
        return 0
