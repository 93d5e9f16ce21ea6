"""Runs the soak, and judges it."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, replace

from cloche import ClocheError, Sandbox
from cloche.bench.rows import CPUS, Row, alone, at_once, beside, held, percentiles
from cloche.bench.servers import server_info
from cloche.bench.soak import hostile, watch
from cloche.bench.soak.lives import Population
from cloche.home import Home

SETTINGS = ["pool.size = 0", "limits.processes = 128"]
_MOST_GROWTH, _MOST_SLOWING, _SPARE_DESCRIPTORS = 1.1, 3, 16
_MOST_FAULTS, _SECONDS_FOR_A_LIFE = 20, 5


@dataclass(frozen=True)
class Soak:
    home: Home
    lives: int
    tell: Callable[[str], None]
    seed: int = 1

    def measures(self) -> Iterator[Row]:
        """A fiftieth of the sandboxes are alive at any time."""
        alive, holdings = max(self.lives // 50, 2 * CPUS), watch.Holdings(self.home, _pid())
        people, descriptors = Population(alive, self.seed), holdings.descriptors()
        faults, memory, machines = list[str](), list[float](), set[str]()
        deadline = time.monotonic() + 600 + _SECONDS_FOR_A_LIFE * self.lives

        def live(number: int) -> bool:
            if len(faults) >= _MOST_FAULTS or time.monotonic() > deadline:
                return False
            try:
                people.live(number)
            except ClocheError as error:
                faults.append(f"life {number}: {error.message}")
                self.tell(faults[-1])
            machines.update(os.listdir(self.home.machines))
            memory.append(watch.memory_mib(holdings.server))
            if number and not number % 500:
                self.tell(f"{number} lives, and the server has {memory[-1]:.0f} MiB")
            return True

        with Sandbox.create() as neighbour:
            above = holdings.cgroups_above()
            done = sum(at_once(live, range(alive), CPUS))
            with self._timing(neighbour) as quiet:
                time.sleep(min(self.lives / 50, 60))
            with self._timing(neighbour) as crowded, self._attacks() as attacks:
                done += sum(at_once(live, range(alive, self.lives), CPUS))
        people.end()
        time.sleep(1)
        for each in (leaked := holdings.leftovers(machines, above)):
            self.tell(f"leaked: {each}")
        yield held(f"soak: lives, {alive} at a time", done, self.lives)
        yield alone("soak: floods of hostile guests", "-", attacks)
        yield held("soak: wrong results and errors", len(faults), 0)
        yield held("soak: faults in the log", holdings.errors_logged(), 0)
        yield held("soak: servers that it took", len({holdings.server, _pid()}), 1)
        yield held("soak: things left behind", len(leaked), 0)
        more = holdings.descriptors() - descriptors
        yield alone("soak: descriptors gained", "-", [more], _SPARE_DESCRIPTORS)
        fifth = max(len(memory) // 5, 1)
        late, early = memory[-fifth:], memory[fifth : 2 * fifth]
        measure = "soak: server's memory, last fifth"
        yield beside(measure, late, "second fifth", early, _MOST_GROWTH, unit="MiB")
        row = beside("soak: a neighbour's command", crowded, "alone", quiet, _MOST_SLOWING)
        ratio = round(percentiles(crowded)[1] / percentiles(quiet)[1], 3)
        yield replace(row, ratio=ratio, target=f"p99 {row.target}", met=ratio <= _MOST_SLOWING)

    @contextlib.contextmanager
    def _timing(self, neighbour: Sandbox) -> Iterator[list[float]]:
        """The list is filled after the block."""
        times, end = list[float](), self.home.root.with_suffix(".over")
        end.unlink(missing_ok=True)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(watch.memory_mib, os.getpid()).result()
            timing = process.submit(watch.neighbours_times, neighbour.id, end)
            try:
                yield times
            finally:
                end.touch()
            times += timing.result()

    @contextlib.contextmanager
    def _attacks(self) -> Iterator[list[float]]:
        count, is_over = list[float](), threading.Event()
        with ThreadPoolExecutor(len(hostile.FLOODS)) as threads:
            kinds = [
                threads.submit(hostile.attack, it, self.seed, is_over) for it in hostile.FLOODS
            ]
            try:
                yield count
            finally:
                is_over.set()
            count.append(sum(each.result() for each in kinds))


def _pid() -> int:
    return int(server_info()["pid"])
