"""What is measured on microVMs, beside QEMU's own boot and save."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial

from cloche import Sandbox
from cloche.bench.bare_qemu import BareQemu
from cloche.bench.rows import (
    Comparer,
    Row,
    alone,
    create_and_run,
    pause_and_run,
    timed,
    until_it_answers,
)
from cloche.engines.interface import Size
from cloche.home import Home
from cloche.host.records import RECORD, SandboxRecord
from cloche.system.processes_unsafe import private_bytes, with_argument
from cloche.system.storage import read_record

_MAX_PRIVATE_MIB = 40
# The guest reports freed pages two seconds after the fact.
_SETTLING = 4
_HOLDING = "import os, time; held = os.urandom(1 << 20) * 1024; os.fork() or time.sleep(7200)"
_FILLING = ["python3", "-c", _HOLDING]


def with_pool(compare: Comparer) -> Iterator[Row]:
    yield compare.by_itself("create + true, from the pool", create_and_run)


def without_pool(qemu: BareQemu, compare: Comparer, home: Home) -> Iterator[Row]:
    with Sandbox.create() as box:
        size = Size(box.cpus, box.memory_mib, box.disk_mib)
        yield compare.by_itself("run true", lambda: timed(lambda: box.run(["true"], check=True)))
        yield compare.by_itself("fork, idle", lambda: until_it_answers(_fork_of(box)))
        for kind, make in (("clone", Sandbox.create), ("fork", _fork_of(box))):
            sizes = [_private_mib(home, make) for _ in range(max(compare.samples // 10, 1))]
            yield alone(f"private memory of an idle {kind}", "MiB", sizes, _MAX_PRIVATE_MIB)
    yield compare(
        "create + true, pool empty", create_and_run, "cold boot", lambda: qemu.start(size), 0.1
    )
    yield from _pauses(qemu, compare, Size(size.cpus, 1024), Size(size.cpus, 4096))


def waking(qemu: BareQemu, compare: Comparer) -> Iterator[Row]:
    """QEMU's restore returns before any memory is read, so the baseline has a command too."""
    with Sandbox.create() as box:
        size = Size(box.cpus, box.memory_mib, box.disk_mib)
        with qemu.booted(size) as source, qemu.saved(source) as checkpoint:
            ours, theirs = partial(pause_and_run, box), partial(qemu.start, size, checkpoint)
            yield compare("wake + true", ours, "restore + true", theirs, 1.25)


def _fork_of(box: Sandbox) -> Callable[[], Sandbox]:
    return lambda: box.fork()[0]


def _pauses(qemu: BareQemu, compare: Comparer, small: Size, large: Size) -> Iterator[Row]:
    with qemu.booted(small) as booted, qemu.cloned(booted, small) as parent:

        def pause() -> float:
            return qemu.pause_in_a_fork(parent)

        yield compare(
            "pause in a fork, 1 GiB", pause, "full save", lambda: qemu.full_save(booted), 0.25
        )
        with qemu.booted(large) as source, qemu.cloned(source, large) as larger:
            yield compare(
                "pause in a fork, 4 GiB",
                lambda: qemu.pause_in_a_fork(larger),
                "at 1 GiB",
                pause,
                1.5,
            )


def _private_mib(home: Home, make: Callable[[], Sandbox]) -> float:
    with make() as box:
        box.run(["true"], check=True)
        time.sleep(_SETTLING)
        machine = read_record(SandboxRecord, home.sandboxes / box.id / RECORD).machine_id
        return sum(map(private_bytes, with_argument(machine))) / 2**20


def with_memory_in_use(qemu: BareQemu, compare: Comparer) -> Iterator[Row]:
    """Each guest has been forked before, and has changed next to nothing since."""
    with Sandbox.create() as idle, Sandbox.create() as full:
        size = Size(idle.cpus, idle.memory_mib, idle.disk_mib)
        full.run(_FILLING, check=True)
        ours, theirs = (partial(until_it_answers, _fork_of(each)) for each in (full, idle))
        yield compare("fork + true, 1 GiB in use", ours, "an idle guest's", theirs, 2)
    with qemu.booted(size) as booted, qemu.cloned(booted, size) as parent:
        qemu.run(parent, _FILLING)
        with qemu.cloned(booted, size) as twin:
            ours, theirs = (partial(qemu.pause_in_a_fork, each) for each in (parent, twin))
            yield compare("pause in a fork, 1 GiB in use", ours, "an idle guest's", theirs, 2)
