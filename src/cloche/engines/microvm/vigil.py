"""Watches over a running QEMU: has a stopped guest go on, and tells why one has ended."""

from __future__ import annotations

import asyncio
import contextlib

from cloche.engines.interface import Reason
from cloche.engines.microvm.events import Events
from cloche.engines.microvm.migration import Migration
from cloche.engines.microvm.monitor import NONSENSE, Monitor, MonitorError

_RETRY = 0.5
_PAST_HELP = ("internal-error", "guest-panicked", "shutdown")


async def until_it_ends(
    monitor: Monitor, events: Events, saving: asyncio.Lock, *, adopted: bool
) -> Reason:
    """QEMU may still be on its way out, and then has a better reason to give."""
    with contextlib.suppress(MonitorError, *NONSENSE):
        if adopted:
            async with saving:
                await _catch_up(monitor, events)
        while not events.port_closed:
            await monitor.until(lambda: events.port_closed or events.is_stopped)
            async with saving:
                if events.is_stopped and not await _try_to_go_on(monitor):
                    return "engine_exited"
            await asyncio.sleep(0 if events.port_closed else _RETRY)
        return "agent_exited"
    return "engine_exited"


async def _catch_up(monitor: Monitor, events: Events) -> None:
    """With what happened while no server listened."""
    with contextlib.suppress(MonitorError):
        await Migration(monitor, events).abandon()
    events.is_stopped = not (await monitor.call("query-status"))["running"]
    ports = await monitor.call("query-chardev")
    events.port_closed |= any(p["label"] == "channel" and not p["frontend-open"] for p in ports)


async def _try_to_go_on(monitor: Monitor) -> bool:
    """QEMU stops a guest whose write the host's disk refuses, and one that KVM can't run."""
    if (await monitor.call("query-status"))["status"] in _PAST_HELP:
        return False
    with contextlib.suppress(MonitorError):
        await monitor.call("cont")
    return True


def why_qemu_left(events: Events, console: str) -> Reason:
    if events.shutdown not in ("guest-shutdown", "guest-reset"):
        return "engine_exited"
    # With panic=-1 a panic is a reset, as a reboot is.
    if events.shutdown == "guest-reset" and "Kernel panic" in console:
        if "deadlocked on memory" in console:
            return "out_of_memory"
        return "agent_exited" if "Attempted to kill init" in console else "kernel_panic"
    return "powered_off"
