"""Results. Cloche and its baseline take turns, so that both meet the same noise."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from cloche import Sandbox
from cloche.bench.servers import wait_until_quiet

T = TypeVar("T")
R = TypeVar("R")
CPUS = len(os.sched_getaffinity(0))
_MIN_SHARE = 0.5


@dataclass(frozen=True, kw_only=True)
class Row:
    """For a rate, p99 is the slow end."""

    measure: str
    unit: str
    p50: float
    p99: float
    baseline: str | None = None
    bare_p50: float | None = None
    bare_p99: float | None = None
    ratio: float | None = None
    target: str | None = None
    met: bool | None = None


def percentiles(samples: list[float]) -> tuple[float, float]:
    ordered = sorted(samples)
    return ordered[math.ceil(len(ordered) * 0.5) - 1], ordered[math.ceil(len(ordered) * 0.99) - 1]


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@dataclass(frozen=True)
class Comparer:
    samples: int

    def in_turns(self, *sides: Callable[[], float]) -> list[list[float]]:
        """Each side's times in milliseconds, less its first."""
        times: list[list[float]] = [[] for _ in sides]
        for _ in range(self.samples + 1):
            for sample, own in zip(sides, times, strict=True):
                wait_until_quiet()
                own.append(1000 * sample())
        return [own[1:] for own in times]

    def by_itself(self, measure: str, sample: Callable[[], float]) -> Row:
        return alone(measure, "ms", self.in_turns(sample)[0])

    def __call__(
        self,
        measure: str,
        ours: Callable[[], float],
        baseline: str,
        theirs: Callable[[], float],
        target: float,
        at_p99: float | None = None,
    ) -> Row:
        own, bare = self.in_turns(ours, theirs)
        return beside(measure, own, baseline, bare, target, at_p99)

    def fewer(self, share: int) -> Comparer:
        """For a measure that takes that many times as long as most."""
        return Comparer(max(self.samples // share, 1))


def beside(
    measure: str,
    ours: list[float],
    baseline: str,
    theirs: list[float],
    target: float,
    at_p99: float | None = None,
    unit: str = "ms",
) -> Row:
    (p50, p99), (bare_p50, bare_p99) = percentiles(ours), percentiles(theirs)
    return Row(
        measure=measure,
        unit=unit,
        p50=round(p50, 1),
        p99=round(p99, 1),
        baseline=baseline,
        bare_p50=round(bare_p50, 1),
        bare_p99=round(bare_p99, 1),
        ratio=round(p50 / bare_p50, 3),
        target=f"<= {target}x" + f", p99 {at_p99}x" * bool(at_p99),
        met=p50 / bare_p50 <= target and p99 / bare_p99 <= (at_p99 or math.inf),
    )


def at_once(work: Callable[[T], R], items: Iterable[T], width: int) -> list[R]:
    with ThreadPoolExecutor(width) as threads:
        return list(threads.map(work, items))


def until_it_answers(
    make: Callable[[], Sandbox],
    ask: Callable[[Sandbox], object] = lambda box: box.run(["true"], check=True),
) -> float:
    started = time.perf_counter()
    with make() as box:
        ask(box)
        return time.perf_counter() - started


def pause_and_run(box: Sandbox) -> float:
    """The pause is not timed."""
    box.pause()
    wait_until_quiet()
    return timed(lambda: box.run(["true"], check=True))


def create_and_run() -> float:
    return until_it_answers(Sandbox.create)


def alone(measure: str, unit: str, samples: list[float], most: float | None = None) -> Row:
    p50, p99 = (round(each, 1) for each in percentiles(samples))
    target, met = (f"<= {most}", p50 <= most) if most else (None, None)
    return Row(measure=measure, unit=unit, p50=p50, p99=p99, target=target, met=met)


def held(measure: str, count: int, wanted: int) -> Row:
    met = count == wanted
    return Row(measure=measure, unit="-", p50=count, p99=count, target=f"{wanted}", met=met)


def rate(
    measure: str,
    mib: int,
    samples: int,
    ours: Callable[[], float],
    bare_channel: Callable[[], float],
    least_mb_per_s: int = 0,
) -> Row:
    """Each side returns the seconds that it took over that many MiB."""
    pairs = [(ours(), bare_channel()) for _ in range(samples)]
    (p50, p99), (bare_p50, bare_p99) = (
        [round((mib << 20) / 1e6 / each) for each in percentiles(list(times))]
        for times in zip(*pairs, strict=True)
    )
    return Row(
        measure=measure,
        unit="MB/s",
        p50=p50,
        p99=p99,
        baseline="the bare channel",
        bare_p50=bare_p50,
        bare_p99=bare_p99,
        ratio=round(p50 / bare_p50, 3),
        target=f">= {_MIN_SHARE}x" + f", {least_mb_per_s}" * bool(least_mb_per_s),
        met=p50 >= max(least_mb_per_s, bare_p50 * _MIN_SHARE),
    )


def extra(
    measure: str, ours: list[float], baseline: str, theirs: list[float], most_ms: float | None
) -> Row:
    """For times, in seconds, whose target is a difference."""
    (p50, p99), (bare_p50, bare_p99) = (
        [round(1000 * each, 2) for each in percentiles(side)] for side in (ours, theirs)
    )
    return Row(
        measure=measure,
        unit="ms",
        p50=p50,
        p99=p99,
        baseline=baseline,
        bare_p50=bare_p50,
        bare_p99=bare_p99,
        target=f"<= +{most_ms}" if most_ms else None,
        met=p50 - bare_p50 <= most_ms if most_ms else None,
    )
