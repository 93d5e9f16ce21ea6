"""Stops an engine that would poll, for as long as its guest has no process but the agent.

Then only the host can make anything happen in it, and each write to the channel thaws it.
"""

from __future__ import annotations

import asyncio
import contextlib

from cloche.errors import ClocheError
from cloche.host.guest import Guest

_QUIET = 0.25


async def doze_when_idle(guest: Guest) -> None:
    """Runs until the channel closes, unless the agent is too old. A lie freezes only the liar."""
    channel, written = guest.channel, guest.channel.written
    with contextlib.suppress(ClocheError):
        while True:
            written.clear()
            await asyncio.sleep(_QUIET)
            if written.is_set():
                continue
            with contextlib.closing(channel.open("until_idle")) as stream:
                written.clear()
                is_idle = (await stream.finish()).get("idle") is True
            if is_idle and not (written.is_set() or channel.streams or channel.failure):
                guest.machine.freeze()
            await written.wait()
