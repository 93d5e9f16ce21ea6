"""Many gVisor sandboxes: made at once, and left idle."""

from __future__ import annotations

import contextlib
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from cloche import Sandbox
from cloche.bench.bare_runsc import IDLE, Bare, pid_of
from cloche.bench.rows import CPUS, Comparer, Row, at_once, timed
from cloche.bench.servers import server_info
from cloche.engines.footprint import MachineRecord
from cloche.home import Home
from cloche.system.processes_unsafe import cpu_seconds, kib_fields, resident_bytes
from cloche.system.storage import read_record

_CREATES, _FORKS, _IDLERS = 100, 32, 20
_WATCHED, _MOST_MIB, _MOST_PERCENT = 10, 15, 0.1


def _answering(box: Sandbox) -> Sandbox:
    box.run(["true"], check=True)
    return box


def _until_all(make: Callable[[], Sequence[Sandbox]]) -> float:
    started, made = time.perf_counter(), make()
    spent = time.perf_counter() - started
    # Only now, since the bare engine's sandboxes are asked nothing either.
    at_once(lambda box: _answering(box).delete(), made, 2 * CPUS)
    return spent


def at_a_stroke(bare: Bare, compare: Comparer) -> Iterator[Row]:
    """Precondition: there is no pool."""
    with bare.running(IDLE) as idle:
        bare.checkpoint(idle)
        creating = partial(at_once, lambda _: Sandbox.create(), range(_CREATES), _CREATES)
        ours, theirs = partial(_until_all, creating), partial(bare.restore_many, idle, _CREATES)
        measure = f"{_CREATES} creates at once, pool empty"
        yield compare.fewer(15)(measure, ours, f"{_CREATES} restores", theirs, 1.15)

        def bare_fork() -> float:
            shutil.rmtree(idle / "saved")
            return bare.checkpoint(idle) + bare.restore_many(idle, _FORKS)

        with Sandbox.create() as box:
            ours, baseline = partial(_until_all, partial(box.fork, _FORKS)), "checkpoint + restores"
            yield compare.fewer(6)(f"fork({_FORKS})", ours, baseline, bare_fork, 1.15)


def idleness(bare: Bare, home: Home) -> Iterator[Row]:
    """Each of Cloche's has its share of the server. Precondition: that has no pool."""
    _answering(Sandbox.create()).delete()
    status = f"/proc/{(server := server_info()['pid'])}/status"
    before = kib_fields(status)["RssAnon"]
    with contextlib.ExitStack() as stack:
        boxes = [_answering(stack.enter_context(Sandbox.create())) for _ in range(_IDLERS)]
        records = (read_record(MachineRecord, it) for it in home.machines.glob("*/machine.json"))
        # The machines are the server's children.
        mib, percent = _cost(pids := [it.pid for it in records if it.pid], [server])
        mib += (kib_fields(status)["RssAnon"] - before) / 2**20 / _IDLERS
        for box in boxes:
            box.start(["sleep", "7200"])
        _, with_a_process = _cost(pids, [server])
    with contextlib.ExitStack() as stack:
        bare.checkpoint(idle := stack.enter_context(bare.running(IDLE)))
        pids = [pid_of(stack.enter_context(bare.restored(idle))) for _ in range(_IDLERS)]
        bare_mib, bare_percent = _cost(pids, pids)
    no_polling = f"<= {_MOST_PERCENT}"
    for measure, unit, ours, theirs, most, target in (
        ("memory", "MiB", mib, bare_mib, bare_mib + _MOST_MIB, f"<= +{_MOST_MIB}"),
        ("CPU, with no process", "%", percent, bare_percent, _MOST_PERCENT, no_polling),
        ("CPU, with a sleep", "%", with_a_process, bare_percent, _MOST_PERCENT, no_polling),
    ):
        yield Row(
            measure=f"an idle sandbox's {measure}",
            unit=unit,
            p50=round(ours, 2),
            p99=round(ours, 2),
            baseline="a bare sleep",
            bare_p50=round(theirs, 2),
            bare_p99=round(theirs, 2),
            target=target,
            met=ours <= most,
        )


def _cost(machines: list[int], tops: list[int]) -> tuple[float, float]:
    """MiB, and percent of a core, for each machine."""
    time.sleep(2)
    before = sum(map(cpu_seconds, tops))
    seconds = timed(lambda: time.sleep(_WATCHED))
    percent = 100 * (sum(map(cpu_seconds, tops)) - before) / seconds
    return sum(map(resident_bytes, machines)) / 2**20 / len(machines), percent / len(machines)
