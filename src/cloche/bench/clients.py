"""Create + a first command by other vendors' Python clients, for each that is installed."""

from __future__ import annotations

import importlib.util
import time
from collections.abc import Callable, Iterator
from functools import partial

from cloche.bench.rows import Comparer, Row, create_and_run
from cloche.client._sync.connection import Connection

Attempt = Callable[[], Callable[[], object]]
"""Creates a sandbox and runs `true` in it. Gives what deletes it."""
_TARGET = 1.5


def _e2b(url: str, key: str) -> Attempt:
    from e2b import Sandbox

    def attempt() -> Callable[[], object]:
        box = Sandbox.create(api_url=f"{url}/e2b", sandbox_url=f"{url}/e2b-sandbox", api_key=key)
        box.commands.run("true")
        return box.kill

    return attempt


def _vercel(url: str, key: str) -> Attempt:
    from vercel.sandbox import SandboxCredentials, sync

    credentials = partial(SandboxCredentials, key, "team", "project")
    options = sync.SandboxServiceOptions(base_url=f"{url}/vercel", credentials_factory=credentials)
    client = sync.SyncSandboxClient.create(options=options)

    def attempt() -> Callable[[], object]:
        box = client.create_sandbox()
        box.run_process("true", check=True)
        return box.destroy

    return attempt


def _timed(attempt: Attempt, less_its_own: bool) -> float:
    """The client's own overhead is the CPU time of this process."""
    started, used = time.perf_counter(), time.process_time()
    delete = attempt()
    seconds = time.perf_counter() - started - (time.process_time() - used) * less_its_own
    delete()
    return seconds


def measures(compare: Comparer) -> Iterator[Row]:
    found = Connection().call("POST", "/v1/server/loopback")
    for name, client in {"E2B": _e2b, "Vercel": _vercel}.items():
        if importlib.util.find_spec(name.lower()):
            attempt = client(found["url"], found["api_key"])
            measure = f"create + true by {name}'s client"
            yield compare.by_itself(measure, partial(_timed, attempt, False))
            ours = partial(_timed, attempt, True)
            yield compare(f"{measure}, less its CPU", ours, "Cloche's", create_and_run, _TARGET)
