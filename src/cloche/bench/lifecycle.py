"""What a second snapshot stores, and what stopped sandboxes cost the others."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from unittest import mock

import sqlalchemy as sa

from cloche import Sandbox
from cloche.bench.rows import Comparer, Row, alone, create_and_run, timed
from cloche.client import autostart
from cloche.control import schema
from cloche.control.ids import new_id
from cloche.home import Home
from cloche.system.processes_unsafe import with_argument
from cloche.system.storage import link_tree

_CROWD, _CHANGES, _MOST_ADDED_MIB = 10_000, 3, 20
_FILL = "mkdir files; for i in $(seq 256); do head -c 4M /dev/urandom > files/$i; done; sync"
_CHANGE = "head -c 1M /dev/urandom | dd of=files/{} bs=1M seek=1 iflag=fullblock conv=notrunc"


def increments(home: Home) -> Iterator[Row]:
    def stored_mib() -> float:
        found = (path.stat() for path in home.snapshots.rglob("*"))
        return sum({each.st_ino: each.st_blocks for each in found}.values()) / 2048

    with Sandbox.create() as box:
        box.run(_FILL, check=True)
        taken = [box.snapshot()]
        for memory, kind in ((True, "with memory"), (False, "of files")):
            added = []
            for _ in range(_CHANGES):
                box.run(_CHANGE.format(len(taken)), check=True)
                before = stored_mib()
                taken.append(box.snapshot(memory=memory))
                added.append(stored_mib() - before)
            yield alone(f"a snapshot {kind}, 1 MiB of 1 GiB changed", "MiB", added, _MOST_ADDED_MIB)
    for each in taken:
        each.delete()


def crowd(home: Home) -> Home:
    """One sandbox is stopped, and its row and folder are copied. Stopping each would take hours."""
    (first := Sandbox.create(tags={"job": "old"})).stop()
    autostart.stop_server(home)
    ids, table = [new_id("sb") for _ in range(_CROWD - 1)], schema.sandboxes
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(home.database)))
    with engine.begin() as connection:
        row = dict(connection.execute(table.select()).mappings().one())
        connection.execute(table.insert(), [row | {"id": key, "request_key": None} for key in ids])
        tags = [{"sandbox_id": key, "key": "job", "value": "old"} for key in ids]
        connection.execute(schema.tags.insert(), tags)
    engine.dispose()
    for key in ids:
        link_tree(home.sandboxes / first.id, home.sandboxes / key)
    os.sync()
    return home


def beside_a_crowd(crowded: Home, compare: Comparer) -> Iterator[Row]:
    def there(sample: Callable[[], float]) -> float:
        with mock.patch.dict(os.environ, CLOCHE_HOME=str(crowded.root)):
            return sample()

    def start_one() -> float:
        return timed(lambda: Sandbox.create(tags={"job": "new"}))

    many = f"{_CROWD:,} stopped"
    yield alone(f"a server's start, {many}", "s", [timed(lambda: autostart.ensure_server(crowded))])
    processes = sum(len(list(with_argument(name))) for name in os.listdir(crowded.machines))
    yield Row(
        measure=f"processes, {many}",
        unit="",
        p50=processes,
        p99=processes,
        target="0",
        met=not processes,
    )
    yield alone(f"list all, {many}", "s", [there(partial(timed, Sandbox.list))])
    start_one()
    there(start_one)
    for measure, sample in {
        "list those that run": lambda: timed(lambda: Sandbox.list(state="running")),
        "list by a tag": lambda: timed(lambda: Sandbox.list({"job": "new"})),
        "create + true": create_and_run,
    }.items():
        yield compare(f"{measure}, {many}", partial(there, sample), "with none", sample, 1.2)
