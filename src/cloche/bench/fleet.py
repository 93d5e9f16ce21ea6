"""A local fleet beside one machine. Its three hosts share this machine's CPUs and disk."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

from cloche import Host, Sandbox
from cloche.bench.rows import Comparer, Row, create_and_run, until_it_answers
from cloche.images.assets import Assets
from cloche.server.fleet.local import LocalFleet, Plan

_REFILL = 0.7


def measures(folder: Path, assets: Assets, compare: Comparer, emulates: bool) -> Iterator[Row]:
    """Precondition: the SDK talks to a server that is alone, and has a pool."""
    settings = f"pool.size = 2\nmicrovm.allow_emulation = {str(emulates).lower()}"
    (fleet := LocalFleet(folder, assets, Plan(settings=settings))).start()
    with contextlib.closing(fleet):
        yield from fleet.services.inside.submit(
            lambda: [*_beside_one_machine(fleet, compare)]
        ).result()


def _beside_one_machine(fleet: LocalFleet, compare: Comparer) -> Iterator[Row]:
    """From inside its network, straight to a replica: the local load balancer is no part of it."""
    there = {"CLOCHE_URL": fleet.replicas()[0], "CLOCHE_API_KEY": fleet.api_key}

    def in_the_fleet(sample: Callable[[], float]) -> float:
        with mock.patch.dict(os.environ, there):
            seconds = sample()
        time.sleep(_REFILL)
        return seconds

    with mock.patch.dict(os.environ, there):
        names = [each.name for each in Host.list() if each.role == "host"]
        parent, *others = (Sandbox.create(labels={"host": name}) for name in names)
        for each in others:
            # By now each host has its pool, and the bucket has the image.
            each.snapshot().delete()
            each.delete()

    def fork_to(name: str) -> float:
        return until_it_answers(lambda: parent.fork(labels={"host": name})[0])

    far, near = (partial(in_the_fleet, partial(fork_to, name)) for name in names[1::-1])
    rows = [compare("fork + true, to another host", far, "to its own", near, 3)]
    parent.delete()
    ours = partial(in_the_fleet, create_and_run)
    yield compare("create + true, through a fleet", ours, "one machine", create_and_run, 1.5)
    yield from rows
