"""Has a create wait in the queue, and holds the room that it gets until it can take that."""

from __future__ import annotations

from cloche.control.access import Caller
from cloche.control.books.owners import Owner
from cloche.control.ids import new_id
from cloche.control.oversight import Oversight
from cloche.control.states import States
from cloche.control.teams.queue import Release
from cloche.engines.interface import Size
from cloche.host.host import Host
from cloche.system import tracing


async def reserved(
    oversight: Oversight, states: States, host: Host, caller: Caller, size: Size, seconds: float
) -> Release:
    """The room is held as if by a sandbox. What could never fit is refused at once."""
    owner, stand_in = Owner(caller.team_id, caller.key_id), new_id("qu")
    oversight.quotas.check_alone(owner, [size])

    def release() -> None:
        oversight.owners.pop(stand_in, None)
        host.capacity.release(stand_in)

    async def promise() -> None:
        with host.capacity.admit([stand_in], size):
            pass

    async def reserve() -> Release:
        oversight.owners[stand_in] = owner
        try:
            await states.with_room("reserve", [stand_in], size, promise)
        except BaseException:
            release()
            raise
        return release

    with tracing.span("queue"):
        return await oversight.queue.wait(caller, seconds, reserve)
