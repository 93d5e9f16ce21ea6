"""Runs the parts of one engine's benchmark, each on servers of its own."""

from __future__ import annotations

import asyncio
import tempfile
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cloche.bench import (
    clients,
    code,
    crowds,
    desktop,
    gvisor,
    images,
    lifecycle,
    microvm,
    network,
    overheads,
    previews,
    teams,
    work,
    workloads,
)
from cloche.bench.bare_channel import BareChannel
from cloche.bench.bare_qemu import BareQemu
from cloche.bench.bare_runsc import Bare
from cloche.bench.rows import Comparer, Row
from cloche.bench.servers import private_server
from cloche.bench.soak import run as soak
from cloche.bench.transfers import transfers
from cloche.config import load_config
from cloche.engines.interface import Isolation
from cloche.errors import SetupError
from cloche.home import Home
from cloche.images import engine_builds
from cloche.images.assets import Assets
from cloche.images.recipes import DEFAULT

_POOLED, _PLAIN = ["pool.size = 2"], ["pool.size = 0"]
_LIVES_FOR_A_SAMPLE = 200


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
    build, image = assets.builds[engine] / chosen, assets.image(digest)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=home.root) as name:
        bench = _Bench(home, engine, isolation, build, image, Path(name), Comparer(samples), tell)
        for part in dict.fromkeys(parts):
            getattr(bench, f"part_{part}")()
    return bench.rows


@dataclass(frozen=True)
class _Bench:
    home: Home
    engine: str
    isolation: Isolation
    build: Path
    image: Path
    scratch: Path
    compare: Comparer
    tell: Callable[[str], None]
    rows: list[Row] = field(default_factory=list)

    def _run(self, name: str, settings: list[str], *groups: Iterable[Row]) -> None:
        with private_server(self.home, self.scratch / name, self.engine, settings):
            for group in groups:
                self._take(group)

    def _take(self, rows: Iterable[Row]) -> None:
        for row in rows:
            beside = f", beside {row.bare_p50}" if row.baseline else ""
            self.tell(f"{row.measure}: {row.p50} {row.unit}{beside}")
            self.rows.append(row)

    def _home(self, name: str) -> Home:
        return Home(self.scratch / name)

    def _runsc(self) -> Bare:
        return Bare(self.build / "runsc", self.image, self.scratch)

    def _qemu(self) -> BareQemu:
        return BareQemu(self.build, self.image, self.scratch, self.isolation)

    def _channel(self) -> BareChannel:
        assets = Assets(self.home.assets)
        return BareChannel(assets, self.build.name, self.image, self.scratch, self.isolation)

    def _needs_gvisor(self, part: str) -> bool:
        if self.engine != "gvisor":
            self.tell(f"the part {part} is left out: its baseline is a bare gVisor")
        return self.engine == "gvisor"

    def part_engine(self) -> None:
        compare = self.compare
        files = transfers(self.scratch / "file", compare.fewer(6).samples)
        if self.engine == "gvisor":
            self._run("pooled", _POOLED, gvisor.with_pool(self._runsc(), compare))
            return self._run("plain", _PLAIN, gvisor.without_pool(self._runsc(), compare), files)
        with self._qemu() as qemu:
            self._run("pooled", _POOLED, microvm.with_pool(compare))
            starts = microvm.without_pool(qemu, compare, self._home("plain"))
            return self._run("plain", _PLAIN, starts, files)

    def part_commands(self) -> None:
        measures = (overheads.round_trip, overheads.first_command, overheads.command_line)
        self._run("pooled", _POOLED, *(each(self.compare) for each in measures))

    def part_crowds(self) -> None:
        if self._needs_gvisor("crowds"):
            self._run("plain", _PLAIN, crowds.idleness(self._runsc(), self._home("plain")))
            self._run("plain", _PLAIN, crowds.at_a_stroke(self._runsc(), self.compare))

    def part_memory(self) -> None:
        if self.engine == "gvisor":
            return self.tell("the part memory is left out: it is of microVMs")
        with self._qemu() as qemu:
            forks = microvm.with_memory_in_use(qemu, self.compare.fewer(5))
            return self._run("plain", _PLAIN, forks)

    def part_work(self) -> None:
        self._run("plain", _PLAIN, work.cpu_bound(self.scratch, self.compare))
        if self._needs_gvisor("work"):
            self._run("plain", _PLAIN, work.project(self._runsc(), self.scratch, self.compare))

    def part_network(self) -> None:
        with network.Ends(self.scratch) as ends:
            measures = network.measures(ends, self._channel, self.compare)
            self._run("network", _PLAIN + ends.settings, measures)

    def part_previews(self) -> None:
        self._run("plain", _PLAIN, previews.measures(self._channel, self.compare))

    def part_images(self) -> None:
        # An emulated pip would take most of an hour.
        builder = "gvisor" if self.isolation == "emulated" else self.engine
        builds = images.builds(self.compare.samples, builder)
        conversions = images.conversions(self.image, self.scratch / "saved")
        self._run("images", _PLAIN, conversions, builds, images.starts(self.compare, 0))
        self._run("images", _POOLED, images.starts(self.compare, 2))

    def part_code(self) -> None:
        self._run("code", _PLAIN, code.calls(self.compare), code.starts(self.compare))

    def part_desktop(self) -> None:
        costs = desktop.screenshots(self.compare.samples), desktop.idleness(self._home("desktop"))
        view = desktop.live_view(self.scratch)
        self._run("desktop", _PLAIN, *costs, view, desktop.starts(self.compare, 0))
        self._run("desktop", _POOLED, desktop.starts(self.compare, 1))

    def part_teams(self) -> None:
        gate = teams.overhead(self.scratch / "gate", self.compare.samples)
        self._run("plain", _PLAIN, gate, teams.accuracy(self._home("plain")))
        teams.fill(self.scratch / "filled")
        self._run("filled", _PLAIN, teams.pages(self.compare.samples))

    def part_clients(self) -> None:
        self._run("pooled", _POOLED, clients.measures(self.compare))

    def part_lifecycle(self) -> None:
        if self.engine == "gvisor":
            self._run("plain", _PLAIN, gvisor.waking(self._runsc(), self.compare))
        else:
            with self._qemu() as qemu:
                self._run("plain", _PLAIN, microvm.waking(qemu, self.compare))
        self._run("plain", _PLAIN, lifecycle.increments(self._home("plain")))
        with private_server(self.home, self.scratch / "crowded", self.engine, _PLAIN):
            crowded = lifecycle.crowd(self._home("crowded"))
            self._run("plain", _PLAIN, lifecycle.beside_a_crowd(crowded, self.compare))

    def part_workloads(self) -> None:
        self._run("plain", _PLAIN, workloads.measures())

    def part_soak(self) -> None:
        lives = _LIVES_FOR_A_SAMPLE * self.compare.samples
        self._run("soak", soak.SETTINGS, soak.Soak(self._home("soak"), lives, self.tell).measures())

    def part_fleet(self) -> None:
        # This part and the next load PostgreSQL's driver, which no other needs.
        from cloche.bench import fleet

        assets, emulates = Assets(self.home.assets), self.isolation == "emulated"
        measures = fleet.measures(self.scratch / "fleet", assets, self.compare, emulates)
        self._run("pooled", _POOLED, measures)

    def part_placement(self) -> None:
        from cloche.bench import simulated_hosts

        self._take(simulated_hosts.measures(self.scratch / "placement", Assets(self.home.assets)))
