"""What access checks and the books cost a call, how well CPU is metered, and how pages scale."""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncIterator, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import uvloop
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cloche import Sandbox, Usage
from cloche.api.app import routes
from cloche.api.browsers import Site
from cloche.api.gate import Gate
from cloche.api.metrics import Metrics
from cloche.api.rules import Rules
from cloche.api.visits import Records
from cloche.bench.rows import Row, alone, extra, timed
from cloche.client._sync.connection import Connection
from cloche.config import Config
from cloche.control.books.ledger import DAY, Postings
from cloche.control.books.owners import Owner
from cloche.control.ids import new_id
from cloche.control.oversight import Oversight
from cloche.control.store import Store
from cloche.control.stores.sqlite import SqliteStore
from cloche.control.surroundings import Surroundings
from cloche.control.teams.credentials import Credential
from cloche.control.teams.roster import DEFAULT, TeamOptions
from cloche.control.teams.settings import Limits
from cloche.control.vault import Vault
from cloche.engines.footprint import MachineRecord
from cloche.home import Home
from cloche.host.host import Host
from cloche.host.records import RECORD, SandboxRecord
from cloche.network.commons import Commons
from cloche.network.sources import HostSources
from cloche.system.cgroups import Cgroup
from cloche.system.storage import read_record

_ROWS, _BATCH, _CALLS, _DAYS = 1_000_000, 10_000, 500, 28
_MOST_ADDED_MS, _MOST_PAGE_MS, _MOST_PERCENT_OFF = 1, 200, 5
_BURN = "python3 -c 'import time\nwhile time.process_time() < 3: pass'"


@contextlib.asynccontextmanager
async def _books(folder: Path) -> AsyncIterator[tuple[Store, Oversight]]:
    """The server's own, in this process. Precondition: no server has that home."""
    (home := Home(folder)).create()
    commons = Commons(home.gateway, Config().network, await HostSources.find(None))
    await (store := SqliteStore(home.database)).open()
    host = Host(home, Config(), Cgroup(2, {}), commons)
    books = Oversight(store, host, Vault(store, home.secrets_key), Surroundings(host, ""))
    await books.open()
    try:
        yield store, books
    finally:
        await books.close()
        await store.close()


async def _answer(scope: Scope, receive: Receive, send: Send) -> None:
    await send({"type": "http.response.start", "status": 204, "headers": []})
    await send({"type": "http.response.body"})


async def _added(folder: Path, samples: int) -> Row:
    async def receive() -> Message:
        return {}

    async def send(message: Message) -> None:
        assert message.get("status", 204) == 204, message

    async def each_call(app: ASGIApp) -> float:
        """With its share of writing the audit log and usage to the store."""
        began = time.perf_counter()
        for _ in range(_CALLS):
            await app(dict(scope), receive, send)
        await books.audit.spool.flush()
        await books.bring_up_to_date()
        return (time.perf_counter() - began) / _CALLS

    async with _books(folder) as (_, books):
        limits = Limits(requests_per_minute=10**9)
        team = await books.teams.create(TeamOptions(name="paced", limits=limits), None)
        draft = Credential(team_id=team.id, name="key", limits=limits, expires_at=time.time() + DAY)
        headers = [
            (b"authorization", f"Bearer {(await books.credentials.issue(draft))[1]}".encode())
        ]
        scope = {
            "type": "http",
            "method": "POST",
            "path": "/v1/sandboxes/box/run",
            "headers": headers,
        }
        records = Records(books.audit, Metrics(books, dict), Config())
        gate = Gate(_answer, books, Rules(routes()), records, Site(None))
        pairs = [(await each_call(gate), await each_call(_answer)) for _ in range(samples)]
    ours, theirs = map(list, zip(*pairs, strict=True))
    return extra(
        "a checked and audited call", ours, "the same with no gate", theirs, _MOST_ADDED_MS
    )


def overhead(folder: Path, samples: int) -> Iterator[Row]:
    yield uvloop.run(_added(folder, samples))


def accuracy(home: Home) -> Iterator[Row]:
    with Sandbox.create() as box:
        machine = read_record(SandboxRecord, home.sandboxes / box.id / RECORD).machine_id
        record = read_record(MachineRecord, home.machines / machine / "machine.json")
        counted = Cgroup(record.cgroup_version, record.cgroup_folders).cpu_seconds
        before = counted()
        box.run(_BURN, check=True)
        after = counted()
    if before is not None and after:
        off = abs(Usage.report("sandbox", of=box.id)[0].cpu_seconds / (after - before) - 1)
        yield alone(
            "metered CPU beside the cgroup's count", "% off", [100 * off], _MOST_PERCENT_OFF
        )


async def _fill(folder: Path) -> None:
    """One team's month: a million audit entries, and a million sandboxes under 20 keys and tags."""
    async with _books(folder) as (store, books):
        team, began = books.teams.find(DEFAULT).id, time.time() - _DAYS * DAY
        for first in range(0, _ROWS, _BATCH):
            postings = Postings(Config().rates, lambda key: key)
            for number in range(first, first + _BATCH):
                key, moment = f"key-{number % 20}", began + number / _ROWS * _DAYS * DAY
                owner, box = Owner(team, key, None, {"customer": key}), new_id("sb", moment)
                postings.add(owner, box, moment, cpu_seconds=1)
                books.audit.record(
                    team,
                    "run_command",
                    "ok" if number % 1000 else "refused",
                    200,
                    actor=key,
                    target=box,
                )
            await store.write(postings.write)
            await books.audit.spool.flush()


def fill(folder: Path) -> None:
    uvloop.run(_fill(folder))


def pages(samples: int) -> Iterator[Row]:
    call = partial(Connection().call, "GET")
    month = dict[str, Any]({"since": time.time() - _DAYS * DAY})
    questions: dict[str, tuple[str, dict[str, Any]]] = {
        "usage by the hour": ("usage", month | {"interval": "hour"}),
        "usage by key": ("usage", month | {"by": "key"}),
        "usage by tag": ("usage", month | {"by": "tag:customer"}),
        "usage by sandbox": ("usage", month | {"by": "sandbox"}),
        "usage by sandbox, on the first day": (
            "usage",
            month | {"by": "sandbox", "until": month["since"] + 1},
        ),
        "usage by sandbox, on a day with none": (
            "usage",
            {"by": "sandbox", "since": time.time() + DAY},
        ),
        "the audit log": ("audit", {}),
        "the audit log, its oldest part": ("audit", {"cursor": 500}),
        "the audit log, one key's refusals": ("audit", {"actor": "key-1", "outcome": "refused"}),
    }
    for name, (route, query) in questions.items():
        times = [1000 * timed(partial(call, f"/v1/{route}", query=query)) for _ in range(samples)]
        yield alone(f"a page of {name}, of a million rows", "ms", times, _MOST_PAGE_MS)
