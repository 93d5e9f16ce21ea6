"""A large file, into a sandbox and out again."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from cloche import Sandbox
from cloche.bench.rows import Row, alone, percentiles, timed
from cloche.bench.servers import server_info
from cloche.system.processes_unsafe import kib_fields

_FILE_BYTES = 512 << 20
_MIN_MB_PER_S = 150
_MAX_GROWTH_MIB = 32


def transfers(local: Path, samples: int) -> Iterator[Row]:
    with local.open("wb") as file:
        file.writelines([os.urandom(1 << 20)] * (_FILE_BYTES >> 20))
    status = f"/proc/{server_info()['pid']}/status"
    before = kib_fields(status)["VmRSS"]
    with Sandbox.create() as box:
        for measure, transfer in (
            ("upload", lambda: box.files.upload(local, "file")),
            ("download", lambda: box.files.download("file", local.with_name("back"))),
        ):
            times = [timed(transfer) for _ in range(samples)]
            p50, p99 = (round(_FILE_BYTES / 1e6 / each) for each in percentiles(times))
            target, met = f">= {_MIN_MB_PER_S}", p50 >= _MIN_MB_PER_S
            yield Row(measure=measure, unit="MB/s", p50=p50, p99=p99, target=target, met=met)
    growth = (kib_fields(status)["VmHWM"] - before) / 2**20
    yield alone("server growth in transfers", "MiB", [growth], _MAX_GROWTH_MIB)
