"""Runs all of one engine's measures."""

from __future__ import annotations

import asyncio
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from cloche.bench import gvisor, microvm
from cloche.bench.bare_qemu import BareQemu
from cloche.bench.bare_runsc import Bare
from cloche.bench.rows import Comparer, Row
from cloche.bench.servers import private_server
from cloche.bench.transfers import transfers
from cloche.config import load_config
from cloche.engines.interface import Isolation
from cloche.errors import SetupError
from cloche.home import Home
from cloche.images import engine_builds
from cloche.images.assets import Assets
from cloche.images.recipes import DEFAULT


def measure_all(
    home: Home, isolation: Isolation, samples: int, tell: Callable[[str], None]
) -> list[Row]:
    assets, engine = Assets(home.assets), "gvisor" if isolation == "gvisor" else "microvm"
    if not (digest := assets.built(DEFAULT)):
        raise SetupError("set-up has not finished")
    chosen = asyncio.run(engine_builds.chosen(assets, engine, load_config(home.config)))
    build, image, compare = assets.builds[engine] / chosen, assets.image(digest), Comparer(samples)
    rows: list[Row] = []
    with tempfile.TemporaryDirectory(prefix="bench-", dir=home.root) as name:
        scratch = Path(name)

        def run(pool_size: int, *parts: Iterable[Row]) -> None:
            with private_server(home, scratch / f"pool-{pool_size}", pool_size, engine):
                for row in (row for part in parts for row in part):
                    tell(f"measured {row.measure}")
                    rows.append(row)

        files = transfers(scratch / "file", max(samples // 6, 1))
        if engine == "gvisor":
            runsc = Bare(build / "runsc", image, scratch)
            run(2, gvisor.with_pool(runsc, compare))
            run(0, gvisor.without_pool(runsc, compare), files)
        else:
            with BareQemu(build, image, scratch, isolation) as qemu:
                run(2, microvm.with_pool(compare))
                run(0, microvm.without_pool(qemu, compare, Home(scratch / "pool-0")), files)
    return rows
