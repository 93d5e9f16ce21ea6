"""Frees what an installation holds outside its folder. Its config and store are not read."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
from collections.abc import Iterator

from cloche.client import autostart
from cloche.client._sync.connection import Connection
from cloche.client.endpoint import Endpoint
from cloche.engines.footprint import Footprints
from cloche.errors import InUseError
from cloche.home import Home
from cloche.server.process import alone_in
from cloche.system.cgroups import Cgroup


@contextlib.contextmanager
def vacated(home: Home) -> Iterator[None]:
    """Inside the block it has no server and no machine, and no server can start."""
    _refuse_if_supervised(home)
    autostart.stop_server(home)
    with alone_in(home):
        asyncio.run(Footprints(home.machines, Cgroup(1, {})).sweep(keep=()))
        yield


def _refuse_if_supervised(home: Home) -> None:
    """systemd or Nomad would start another."""
    server = Connection(Endpoint.own(home))
    if autostart.is_locked(home) and not server.call("GET", "/v1/server")["background"]:
        hint = "Stop it first, with its unit or its Nomad job. Nothing has gone."
        raise InUseError(f"`cloche serve` is running for {home.root}", hint)
    with contextlib.suppress(FileNotFoundError), home.local_fleet_lock.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            hint = "End it first. Nothing has gone."
            raise InUseError(f"`cloche fleet dev` is running for {home.root}", hint) from None
