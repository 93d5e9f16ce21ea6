"""Tells whether sandboxes are idle: no request, no traffic, and little CPU."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable, Sequence

from cloche.config import LifecycleSettings
from cloche.errors import ClocheError
from cloche.host.sandbox import Sandbox

_GLANCE, _AT_A_GLANCE = 0.5, 32


async def busy_among(
    sandboxes: Sequence[Sandbox], seconds: float, most_cpu: float
) -> list[Sandbox]:
    """Those that use more than that share of a CPU in the next seconds, or have no machine."""
    machines = {}
    for each in sandboxes:
        try:
            machines[each] = each.guest.machine.footprint
        except ClocheError:
            continue

    def used() -> dict[Sandbox, tuple[float, float]]:
        return {each: (it.cpu_seconds(), time.monotonic()) for each, it in machines.items()}

    before = await asyncio.to_thread(used)
    await asyncio.sleep(seconds)
    calm = {
        each
        for each, (cpu, now) in (await asyncio.to_thread(used)).items()
        if cpu - before[each][0] <= most_cpu * (now - before[each][1])
    }
    return [each for each in sandboxes if each not in calm]


async def idlest(sandboxes: Iterable[Sandbox], settings: LifecycleSettings) -> Sandbox | None:
    """Nothing watches a sandbox that has no idle_timeout, so its CPU is looked at only now."""
    least = settings.sleep_under_pressure_after
    quiet = [s for s in sandboxes if s.record.state == "running" and s.quiet_for() > least]
    quiet.sort(key=Sandbox.quiet_for, reverse=True)
    for start in range(0, len(quiet), _AT_A_GLANCE):
        some = quiet[start : start + _AT_A_GLANCE]
        for each in (busy := await busy_among(some, _GLANCE, settings.idle_cpu)):
            each.activity.touch()
        if calm := [each for each in some if each not in busy]:
            return calm[0]
    return None
