"""What is timed. Cloche and the bare engine take turns, so that both meet the same noise."""

from __future__ import annotations

import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cloche import Sandbox
from cloche.bench.bare import IDLE, Bare
from cloche.bench.servers import private_server, server_info, wait_until_quiet
from cloche.config import load_config
from cloche.errors import SetupError
from cloche.home import Home
from cloche.images import runtime
from cloche.images.assets import Assets
from cloche.system.processes_unsafe import kib_fields

_HOLD = """
import os, time
held = os.urandom(1 << 20) * 256
print("ready", flush=True)
time.sleep(7200)
"""
_FILE_BYTES = 512 << 20
_MIN_MB_PER_S = 150
_MAX_GROWTH_MIB = 32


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
    target: str
    met: bool


def _percentiles(samples: list[float]) -> tuple[float, float]:
    ordered = sorted(samples)
    return ordered[math.ceil(len(ordered) * 0.5) - 1], ordered[math.ceil(len(ordered) * 0.99) - 1]


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@dataclass(frozen=True)
class _Comparer:
    samples: int

    def __call__(
        self,
        measure: str,
        ours: Callable[[], float],
        baseline: str,
        theirs: Callable[[], float],
        target: float,
    ) -> Row:
        sides: dict[Callable[[], float], list[float]] = {ours: [], theirs: []}
        for _ in range(self.samples + 1):
            for sample, times in sides.items():
                wait_until_quiet()
                times.append(1000 * sample())
        (p50, p99), (bare_p50, bare_p99) = (_percentiles(times[1:]) for times in sides.values())
        return Row(
            measure=measure,
            unit="ms",
            p50=round(p50, 1),
            p99=round(p99, 1),
            baseline=baseline,
            bare_p50=round(bare_p50, 1),
            bare_p99=round(bare_p99, 1),
            ratio=round(p50 / bare_p50, 2),
            target=f"<= {target}x",
            met=p50 / bare_p50 <= target,
        )


def _until_it_answers(make: Callable[[], Sandbox]) -> float:
    started = time.perf_counter()
    with make() as box:
        box.run(["true"], check=True)
        return time.perf_counter() - started


def measure_all(home: Home, samples: int, tell: Callable[[str], None]) -> list[Row]:
    assets = Assets(home.assets)
    if not (installed := assets.installed()):
        raise SetupError("set-up has not finished")
    runsc = load_config(home.config).gvisor.runsc or assets.runsc_builds / installed.runsc / "runsc"
    rows = []
    with tempfile.TemporaryDirectory(prefix="bench-", dir=home.root) as name:
        scratch = Path(name)
        bare, compare = Bare(runsc, assets.image(installed.image), scratch), _Comparer(samples)
        for pool_size, measures in (
            (2, _with_pool(bare, compare)),
            (0, _without_pool(bare, compare, scratch)),
        ):
            with private_server(home, scratch / f"pool-{pool_size}", pool_size):
                for row in measures:
                    tell(f"measured {row.measure}")
                    rows.append(row)
    return rows


def _create() -> float:
    return _until_it_answers(Sandbox.create)


def _with_pool(bare: Bare, compare: _Comparer) -> Iterator[Row]:
    yield compare("create + true, from the pool", _create, "runsc run", bare.run_true, 0.25)


def _without_pool(bare: Bare, compare: _Comparer, scratch: Path) -> Iterator[Row]:
    with bare.running(IDLE) as idle:
        bare.checkpoint(idle)
        yield compare(
            "create + true, pool empty", _create, "runsc restore", lambda: bare.restore(idle), 1.25
        )
    with Sandbox.create() as box, bare.running(IDLE) as idle:
        yield compare(
            "run true",
            lambda: _timed(lambda: box.run(["true"], check=True)),
            "runsc exec",
            lambda: bare.exec_true(idle),
            0.4,
        )
    with Sandbox.create() as box:
        with bare.running(IDLE) as idle:
            yield _fork("fork, idle", box, bare, idle, compare)
        next(box.start(["python3", "-c", _HOLD]).output())
        with bare.running([*runtime.python(), "-c", _HOLD], b"ready") as large:
            yield _fork("fork, 256 MiB in use", box, bare, large, compare)
    yield from _transfers(scratch / "file", max(compare.samples // 6, 1))


def _fork(measure: str, box: Sandbox, bare: Bare, twin: Path, compare: _Comparer) -> Row:
    return compare(
        measure,
        lambda: _until_it_answers(lambda: box.fork(1)[0]),
        "checkpoint + restore",
        lambda: bare.fork(twin),
        1.25,
    )


def _transfers(local: Path, samples: int) -> Iterator[Row]:
    with local.open("wb") as file:
        file.writelines([os.urandom(1 << 20)] * (_FILE_BYTES >> 20))
    status = f"/proc/{server_info()['pid']}/status"
    before = kib_fields(status)["VmRSS"]
    with Sandbox.create() as box:
        for measure, transfer in (
            ("upload", lambda: box.files.upload(local, "file")),
            ("download", lambda: box.files.download("file", local.with_name("back"))),
        ):
            times = [_timed(transfer) for _ in range(samples)]
            p50, p99 = (round(_FILE_BYTES / 1e6 / each) for each in _percentiles(times))
            target, met = f">= {_MIN_MB_PER_S}", p50 >= _MIN_MB_PER_S
            yield Row(measure=measure, unit="MB/s", p50=p50, p99=p99, target=target, met=met)
    growth = round((kib_fields(status)["VmHWM"] - before) / 2**20, 1)
    yield Row(
        measure="server growth in transfers",
        unit="MiB",
        p50=growth,
        p99=growth,
        target=f"<= {_MAX_GROWTH_MIB}",
        met=growth <= _MAX_GROWTH_MIB,
    )
