"""What each server says of itself, whenever it renews its lease."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable

from pydantic import BaseModel

from cloche.config.fleet import NodeSettings
from cloche.engines.interface import Isolation, Size
from cloche.host.host import Host
from cloche.system.processes_unsafe import kib_fields
from cloche.version import __version__

PROTOCOL = 1
"""Between a fleet's servers. It rises only with a change that an older one can't work beside."""
MOST_CACHED = 200


class Report(BaseModel):
    """`features` has the CPU's, for each isolation that it can give. `pools` is by template."""

    address: str
    port: int
    version: str = __version__
    protocol: int = PROTOCOL
    lease_seconds: float = 0
    region: str | None = None
    labels: dict[str, str] = {}
    architecture: str = ""
    features: dict[Isolation, frozenset[str]] = {}
    emulates_for_all: bool = False
    nests: bool = False
    largest: Size = Size(0, 0, 0)
    running: int = 0
    free_mib: int = 0
    unpromised_mib: int = 0
    free_disk_mib: int = 0
    cached: frozenset[str] = frozenset()
    pools: dict[str, int] = {}
    cache_bytes: int = 0
    fetched_bytes: int = 0
    stuck: str | None = None


def report_of(host: Host, node: NodeSettings, cached: Iterable[str], **more: object) -> Report:
    own = node.model_dump(include={"address", "port", "region", "labels"})
    own["lease_seconds"] = host.config.fleet.lease_seconds if host.config.fleet else 0
    if node.role == "replica":
        return Report(**own)
    roster, capacity = host.roster, host.capacity
    isolations: list[Isolation] = ["gvisor", "emulated" if roster.kvm.problem() else "kvm"]
    promised = sum(each.memory_mib for each in capacity.promised.values())
    most = capacity.largest.memory_mib * host.config.limits.memory_overcommit
    measured = {
        "architecture": os.uname().machine,
        "features": {each: roster[each].cpu_features() for each in isolations},
        "nests": "kvm" in isolations and not roster["kvm"].why_not_nested(),
        "largest": capacity.largest,
        "running": len(capacity.promised),
        "free_mib": kib_fields("/proc/meminfo")["MemAvailable"] >> 20,
        "unpromised_mib": int(most - promised),
        "free_disk_mib": shutil.disk_usage(host.home.root).free >> 20,
        "cached": list(cached)[:MOST_CACHED],
        "pools": {key: host.pools.ready_from(key) for key in host.pools.saved_sizes()},
    }
    return Report.model_validate(own | measured | more)
