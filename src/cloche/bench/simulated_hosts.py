"""Placement and the store, as a fleet has them, over SIMULATED hosts.

A host here is a row that reports and renews its lease, and a registry that makes no machine. No
request is parsed or passed on.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa

from cloche.bench.rows import Row, held, percentiles
from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.events import Events
from cloche.control.fleet.directory import HOSTS, NOW, Directory
from cloche.control.fleet.needs import Needs
from cloche.control.fleet.placement import Placement
from cloche.control.fleet.reports import Report
from cloche.control.ids import new_id
from cloche.control.registry import Request
from cloche.control.sandbox_rows import SandboxRows
from cloche.control.store import Store
from cloche.control.stores.postgres import PostgresStore
from cloche.engines.interface import Size
from cloche.errors import SetupError
from cloche.images.assets import Assets
from cloche.server.fleet.compartments import Compartment
from cloche.server.fleet.programs import fleet_programs
from cloche.server.fleet.services import Services
from cloche.system.tasks import Tasks, repeat

_FEW, _MANY, _SANDBOXES, _RATE, _MOST_GROWTH = 20, 200, 10_000, 200, 1.25
_CONNECTIONS, _AT_ONCE, _LEASE, _BEAT = 4, 32, 30, 2
_ROW = {
    "engine": "gvisor",
    "isolation": "gvisor",
    "image": "default",
    "tags": {},
    "throwaway": False,
}
_VALUES = {**_ROW, **vars(Size()), "state_reason": "created"}
_NEEDS = Needs(warm="sn-of-a-tenth")


def measures(folder: Path, assets: Assets) -> Iterator[Row]:
    if os.geteuid():
        raise SetupError("its PostgreSQL needs a network of its own", "Run it with sudo.")
    programs, cgroup = fleet_programs(assets, lambda text: None), f"cloche-bench-{os.getpid()}"
    with contextlib.closing(Compartment("services", "127.0.0.1", folder, cgroup)) as alone:
        services = Services(alone, programs, os.urandom(12).hex())
        with services.inside:
            services.start_postgres()
            url = services.database_url()
            yield from services.inside.submit(lambda: asyncio.run(_run(url))).result()


def _report(number: int, running: int) -> object:
    roomy = {"free_mib": 200_000, "unpromised_mib": 8_000_000, "free_disk_mib": 10**6}
    own = {
        "address": "simulated",
        "port": 0,
        "running": running,
        "largest": Size(64, 262_144, 10**6),
    }
    more = {"features": {"gvisor": []}, "cached": [_NEEDS.warm] * (number % 10 == 0)}
    return Report.model_validate(
        {**roomy, **own, **more, "architecture": os.uname().machine}
    ).model_dump(mode="json")


async def _add_hosts(store: Store, numbers: range) -> list[str]:
    ready = {"created": time.time(), "role": "host", "state": "ready"}
    rows = [
        {"id": new_id("ho"), "name": f"{it}", "report": _report(it, 0), **ready} for it in numbers
    ]
    await store.write(lambda connection: connection.execute(HOSTS.insert().values(seen=NOW), rows))
    return [str(each["id"]) for each in rows]


async def _time_placement(store: Store) -> tuple[float, float]:
    """Microseconds. The hosts are read anew after every 100, as they are at the target rate."""
    placement, samples = Placement(directory := Directory(store, _LEASE)), []
    for _ in range(30):
        await directory.refresh()
        for _ in range(100):
            began = time.perf_counter()
            placement.choose(_NEEDS)
            samples.append(1e6 * (time.perf_counter() - began))
    return percentiles(samples)


async def _run(url: str) -> list[Row]:
    async with contextlib.AsyncExitStack() as stack:
        stores = [PostgresStore(url) for _ in range(_CONNECTIONS)]
        for each in stores:
            stack.push_async_callback(each.close)
            await each.open()
        ids = await _add_hosts(store := stores[0], range(_FEW))
        few = await _time_placement(store)
        ids += await _add_hosts(store, range(_FEW, _MANY))
        many = await _time_placement(store)
        seconds, made = await _fill(stores, ids)
    rate, growth = round(_SANDBOXES / seconds), round(many[0] / few[0], 3)
    return [
        Row(
            measure=f"SIMULATED: placement among {_MANY} hosts",
            unit="us",
            p50=round(many[0], 1),
            p99=round(many[1], 1),
            ratio=growth,
            target=f"<= {_MOST_GROWTH}x",
            met=growth <= _MOST_GROWTH,
            baseline=f"{_FEW} hosts",
            bare_p50=round(few[0], 1),
            bare_p99=round(few[1], 1),
        ),
        Row(
            measure=f"SIMULATED: creates on {_MANY} hosts",
            unit="/s",
            p50=rate,
            p99=rate,
            target=f">= {_RATE}",
            met=rate >= _RATE,
        ),
        held("SIMULATED: sandboxes that run", sum(made), _SANDBOXES),
        held("SIMULATED: hosts that have some", len(made), _MANY),
    ]


async def _nothing(key: str) -> None:
    pass


async def _fill(stores: list[PostgresStore], ids: list[str]) -> tuple[float, list[int]]:
    """Gives the seconds that it took, and how many each host has in the store."""
    store, team, tasks = stores[0], new_id("tm"), Tasks()
    await store.write(
        lambda c: c.execute(schema.teams.insert(), {"id": team, "name": "t", "created": 0})
    )
    placement, running = Placement(directory := Directory(store, _LEASE)), dict.fromkeys(ids, 0)
    registries = {
        key: SandboxRows(
            own := stores[number % _CONNECTIONS], key, _nothing, Events(own), lambda key: False
        )
        for number, key in enumerate(ids)
    }
    beat = HOSTS.update().where(HOSTS.c.id == sa.bindparam("key")).values(seen=NOW)

    async def report() -> None:
        rows = [
            {"key": key, "report": _report(number, running[key])} for number, key in enumerate(ids)
        ]
        await store.lane("lease").write(
            lambda connection: connection.execute(beat, rows), lock=None
        )

    async def client() -> None:
        for number in waiting:
            key = placement.choose(_NEEDS).id
            await registries[key].create(
                Request(Caller(team), f"key-{number}", None), dict(_VALUES)
            )
            running[key] += 1

    await directory.refresh()
    tasks.spawn(repeat(report, _BEAT))
    tasks.spawn(repeat(directory.refresh, 0.5))
    waiting, began = iter(range(_SANDBOXES)), time.perf_counter()
    await asyncio.gather(*(client() for _ in range(_AT_ONCE)))
    seconds = time.perf_counter() - began
    await tasks.drain(0)
    counts = sa.select(sa.func.count()).where(schema.sandboxes.c.state == "running")
    return seconds, [
        row[0] for row in await store.read(counts.group_by(schema.sandboxes.c.host_id))
    ]
