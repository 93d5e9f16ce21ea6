"""What a sandbox has used. The counts only rise, so a reading that is lost loses nothing."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Literal

from cloche.engines.interface import Gauges

Edge = Literal["first", "last"] | None


@dataclass(frozen=True)
class Reading:
    """`edge` marks a machine's first or last. The bytes are of all the sandbox's machines."""

    sandbox_id: str
    machine_id: str
    edge: Edge
    time: float
    cpu_seconds: float
    memory_bytes: int
    bytes_in: int
    bytes_out: int

    @classmethod
    def take(
        cls, sandbox_id: str, machine_id: str, edge: Edge, of: Gauges, traffic: tuple[int, int]
    ) -> Reading:
        used = of.cpu_seconds(), of.memory_bytes()
        return cls(sandbox_id, machine_id, edge, time.time(), *used, *traffic)
