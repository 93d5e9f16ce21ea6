"""Finds named sandboxes and their sessions, as they now are.

A session ends when its box does, and the native API, a deadline or a crash can bring that about.
So whoever next looks brings the record up to the box.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import replace

from starlette.requests import HTTPConnection

from cloche.api.native import context
from cloche.api.vercel.ending import Ending
from cloche.api.vercel.keepsakes import Keepsakes
from cloche.api.vercel.names import Departed, Names
from cloche.api.vercel.policies import readback_of
from cloche.api.vercel.records import Named, Session, name_in
from cloche.api.vercel.refusals import not_found, stopped
from cloche.api.vercel.starting import Starting
from cloche.control.access import Caller
from cloche.control.plane import ControlPlane
from cloche.control.store import Row
from cloche.host.activity import BRIEF
from cloche.host.sandbox import Sandbox


class Door:
    def __init__(self, plane: ControlPlane) -> None:
        self.plane, self.names, self.keepsakes = plane, Names(plane), Keepsakes(plane)
        self.ending = Ending(plane, self.names, self.keepsakes)
        self.starting = Starting(plane, self.names, self.keepsakes, self.ending)
        self.departed = Departed[Named]()
        plane.expirers.append(self._expire)

    @contextlib.asynccontextmanager
    async def _turn(self, caller: Caller, name: str) -> AsyncIterator[Named | None]:
        async with self.names.turn(caller, name):
            named = await self.names.get(caller, name)
            if named and named.box.is_kept:
                if not (row := await self.names.row_of(caller, named)):
                    named = None
                elif not _follow(named, row):
                    reasons = {"lifetime": "timeout", "requested": "requested"}
                    reason = reasons.get(row.state_reason, "error")
                    await self.ending.stop(_owner_of(row), named, row, reason)
            yield named

    @contextlib.asynccontextmanager
    async def sandbox(self, caller: Caller, name: str, project: str | None) -> AsyncIterator[Named]:
        """The block has its turn."""
        async with self._turn(caller, name) as named:
            if not named or project not in (None, named.project):
                raise not_found(f"this project has no sandbox {name[:200]!r}")
            yield named

    @contextlib.asynccontextmanager
    async def session(self, caller: Caller, key: str) -> AsyncIterator[tuple[Named, Session]]:
        """In any state. The block has its sandbox's turn."""
        async with self._turn(caller, name_in(key)) as found:
            for named in filter(None, (found, self.departed.get(caller, key))):
                if session := next((each for each in named.sessions if each.id == key), None):
                    yield named, session
                    return
            raise not_found(f"there is no session {key[:200]!r}")

    @contextlib.asynccontextmanager
    async def running(self, caller: Caller, key: str) -> AsyncIterator[tuple[Named, Row]]:
        async with self.session(caller, key) as (named, session):
            if session.status != "running":
                raise stopped()
            yield named, await self.plane.sandboxes.find_made(caller, named.box.id)

    async def all(self, caller: Caller, project: str | None) -> list[Named]:
        found, unnoted = [], replace(caller, touched=[])
        for named in await self.names.all(caller):
            if project in (None, named.project):
                row = await self.names.row_of(unnoted, named) if named.box.is_kept else None
                if row and not _follow(named, row) and row.host_id == self.plane.fleet.host_id:
                    async with self._turn(unnoted, named.name) as settled:
                        named = settled or named
                found.append(named)
        return found

    async def _expire(self, row: Row) -> bool:
        caller = _owner_of(row)
        for each in await self.names.all(caller, sandbox_id=row.id):
            async with self._turn(caller, each.name) as named:
                if not (named and named.box.is_kept and named.box.id == row.id):
                    return False
                row = await self.plane.sandboxes.find(caller, row.id)
                if not 0 < (row.expires_at or 0) <= time.time():
                    return True
                if not named.is_running:
                    await self.ending.expire(caller, named)
                elif row.on_expiry == "stop":
                    await self.ending.stop(caller, named, row, "timeout")
                else:
                    return False
                return True
        return False


def _owner_of(row: Row) -> Caller:
    return Caller(row.team_id, key_id=row.key_id)


def _follow(named: Named, row: Row) -> bool:
    """Takes over what the native API has changed. Returns False if the session has to end."""
    named.tags, network = row.tags, named.network
    injections = row.injections.hex() if row.injections else None
    if (row.network, injections) != (network.policy, network.injections):
        network.policy, network.injections = row.network, injections
        network.readback = readback_of(row.network)
    return not named.is_running or row.state in ("running", "paused")


def door(request: HTTPConnection) -> Door:
    found: Door = request.scope["dialect"].door
    return found


async def box_of(
    request: HTTPConnection, session: str, patience: float = BRIEF
) -> tuple[Named, Sandbox]:
    """It is woken in its turn, so that no request wakes one that has just been stopped."""
    async with door(request).running(context.caller(request), session) as (named, row):
        return named, await context.sandbox_of(request, row.id, patience)
