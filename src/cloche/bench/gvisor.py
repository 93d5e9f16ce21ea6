"""What is timed on gVisor, beside runsc alone."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from cloche import Sandbox
from cloche.bench.bare_runsc import IDLE, TRUE, Bare
from cloche.bench.rows import Comparer, Row, create_and_run, pause_and_run, timed, until_it_answers
from cloche.images import runtime

_HOLD = """
import os, time
held = os.urandom(1 << 20) * 256
print("ready", flush=True)
time.sleep(7200)
"""


def with_pool(bare: Bare, compare: Comparer) -> Iterator[Row]:
    measure = "create + true, from the pool"
    yield compare(measure, create_and_run, "runsc run", bare.run_true, 0.12, at_p99=0.3)


def without_pool(bare: Bare, compare: Comparer) -> Iterator[Row]:
    with bare.running(IDLE) as idle:
        bare.checkpoint(idle)
        yield compare(
            "create + true, pool empty",
            create_and_run,
            "runsc restore",
            lambda: bare.restore(idle),
            1.25,
        )
    with Sandbox.create() as box, bare.running(IDLE) as idle:
        yield compare(
            "run true",
            lambda: timed(lambda: box.run(["true"], check=True)),
            "runsc exec",
            lambda: bare.execute(idle, TRUE),
            0.4,
        )
    with Sandbox.create() as box:
        with bare.running(IDLE) as idle:
            yield _fork("fork, idle", box, bare, idle, compare)
        next(box.start(["python3", "-c", _HOLD]).output())
        with bare.running([*runtime.python(), "-c", _HOLD], b"ready") as large:
            yield _fork("fork, 256 MiB in use", box, bare, large, compare)


def waking(bare: Bare, compare: Comparer) -> Iterator[Row]:
    with Sandbox.create() as box, bare.running(IDLE) as idle:
        bare.checkpoint(idle)
        ours, theirs = partial(pause_and_run, box), partial(bare.restore, idle)
        yield compare("wake + true", ours, "runsc restore", theirs, 1.25)


def _fork(measure: str, box: Sandbox, bare: Bare, twin: Path, compare: Comparer) -> Row:
    return compare(
        measure,
        lambda: until_it_answers(lambda: box.fork(1)[0]),
        "checkpoint + restore",
        lambda: bare.fork(twin),
        1.25,
    )
