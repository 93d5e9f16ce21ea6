"""Runs all of one engine's measures."""

from __future__ import annotations

import asyncio
import tempfile
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path

from cloche.bench import (
    clients,
    code,
    desktop,
    gvisor,
    images,
    lifecycle,
    microvm,
    network,
    previews,
    teams,
)
from cloche.bench.bare_channel import BareChannel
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
    home: Home,
    isolation: Isolation,
    samples: int,
    tell: Callable[[str], None],
    parts: Collection[str],
) -> list[Row]:
    assets, engine = Assets(home.assets), "gvisor" if isolation == "gvisor" else "microvm"
    if not (digest := assets.built(DEFAULT)):
        raise SetupError("set-up has not finished")
    chosen = asyncio.run(engine_builds.chosen(assets, engine, load_config(home.config)))
    build, image, compare = assets.builds[engine] / chosen, assets.image(digest), Comparer(samples)
    rows: list[Row] = []
    with tempfile.TemporaryDirectory(prefix="bench-", dir=home.root) as name:
        scratch = Path(name)

        def run(name: str, settings: list[str], *groups: Iterable[Row]) -> None:
            with private_server(home, scratch / name, engine, settings):
                for row in (row for group in groups for row in group):
                    tell(f"measured {row.measure}")
                    rows.append(row)

        pooled, plain = ["pool.size = 2"], ["pool.size = 0"]
        files = transfers(scratch / "file", max(samples // 6, 1))
        if engine == "gvisor" and "engine" in parts:
            runsc = Bare(build / "runsc", image, scratch)
            run("pooled", pooled, gvisor.with_pool(runsc, compare))
            run("plain", plain, gvisor.without_pool(runsc, compare), files)
        elif "engine" in parts:
            with BareQemu(build, image, scratch, isolation) as qemu:
                run("pooled", pooled, microvm.with_pool(compare))
                run(
                    "plain",
                    plain,
                    microvm.without_pool(qemu, compare, Home(scratch / "plain")),
                    files,
                )
        bare = partial(BareChannel, assets, chosen, image, scratch, isolation)
        if "network" in parts:
            with network.Ends(scratch) as ends:
                run("network", plain + ends.settings, network.measures(ends, bare, compare))
        if "previews" in parts:
            run("plain", plain, previews.measures(bare, compare))
        if "images" in parts:
            # An emulated pip would take most of an hour.
            builds = images.builds(samples, "gvisor" if isolation == "emulated" else engine)
            conversions = images.conversions(image, scratch / "saved")
            run("images", plain, conversions, builds, images.starts(compare, 0))
            run("images", pooled, images.starts(compare, 2))
        if "code" in parts:
            run("code", plain, code.calls(compare), code.starts(compare))
        if "desktop" in parts:
            costs = desktop.screenshots(samples), desktop.idleness(Home(scratch / "desktop"))
            run("desktop", plain, *costs, desktop.live_view(scratch), desktop.starts(compare, 0))
            run("desktop", pooled, desktop.starts(compare, 1))
        if "teams" in parts:
            run(
                "plain",
                plain,
                teams.overhead(scratch / "gate", samples),
                teams.accuracy(Home(scratch / "plain")),
            )
            teams.fill(scratch / "filled")
            run("filled", plain, teams.pages(samples))
        if "clients" in parts:
            run("pooled", pooled, clients.measures(compare))
        if "fleet" in parts:
            # It loads PostgreSQL's driver, which no other part needs.
            from cloche.bench import fleet

            run(
                "pooled",
                pooled,
                fleet.measures(scratch / "fleet", assets, compare, isolation == "emulated"),
            )
        if "lifecycle" in parts:
            if engine == "gvisor":
                run("plain", plain, gvisor.waking(Bare(build / "runsc", image, scratch), compare))
            else:
                with BareQemu(build, image, scratch, isolation) as qemu:
                    run("plain", plain, microvm.waking(qemu, compare))
            run("plain", plain, lifecycle.increments(Home(scratch / "plain")))
            with private_server(home, scratch / "crowded", engine, plain):
                crowded = lifecycle.crowd(Home(scratch / "crowded"))
                run("plain", plain, lifecycle.beside_a_crowd(crowded, compare))
    return rows
