"""Answers a request here, or has the right server answer it, through moves and restarts."""

from __future__ import annotations

import asyncio
import contextlib
import json
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

from starlette.types import ASGIApp, Receive, Scope, Send

from cloche.api.fleet.destinations import Destinations
from cloche.api.fleet.passing import HEADER, receipt
from cloche.api.fleet.relay import Relay, WorthAnotherTry, passing_of
from cloche.api.fleet.sockets import carry_socket
from cloche.api.fleet.trips import Trip
from cloche.api.responses import answer, while_connected
from cloche.api.visits import Visit
from cloche.control.fleet.directory import Node
from cloche.control.fleet.member import Member
from cloche.control.fleet.needs import Elsewhere, Needs
from cloche.control.fleet.peers import UnreachedError
from cloche.control.plane import ControlPlane
from cloche.control.teams.queue import MAX_WAITING
from cloche.errors import (
    CapacityError,
    ClocheError,
    ForbiddenError,
    LimitError,
    QuotaError,
    ServerUnavailableError,
)

PATIENCE = 30
"""For a host that is restarting."""
_OF_A_HOSTS_PORT = ("/healthz", "/readyz", "/metrics")
_MOST_HOPS, _RETRY, _NEWS_PATIENCE, _LOOK_AGAIN = 4, 0.2, 2, 0.5


class Router:
    def __init__(self, plane: ControlPlane, fleet: Member) -> None:
        self._plane, self._fleet = plane, fleet
        self.destinations, self._relay = Destinations(plane, fleet), Relay(fleet.peers)
        self._under_way: dict[str, set[Callable[[bool], None]]] = defaultdict(set)
        self._waiting: Counter[str] = Counter()
        self._news_failed_at = -1e9
        fleet.moves.on_leave = self._on_leave

    def close(self) -> None:
        self._relay.close()

    async def catch_up(self, scope: Scope) -> None:
        """So that a key, a team or a secret is as it was last set, through whichever server."""
        changes, passing = self._plane.store.changes, scope.get("passing")
        if (
            passing and passing.change <= changes.last
        ) or time.monotonic() - self._news_failed_at < _NEWS_PATIENCE:
            return
        reading = self._fleet.moves.tasks.attempt(changes.catch_up())
        await asyncio.wait([reading], timeout=_NEWS_PATIENCE)
        if not reading.done():
            self._news_failed_at = time.monotonic()

    def headers_for(self, scope: Scope, visit: Visit) -> list[tuple[bytes, bytes]]:
        by = scope.get("answered_by") or self._fleet.host_id
        return [(HEADER, receipt(by, visit.error))] if "passing" in scope else []

    async def serve(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        trip, passing = Trip(scope, receive, send), scope.get("passing")
        is_direct = not (passing or scope.get("on_own_socket"))
        if self._fleet.is_a_host and is_direct and scope["path"] not in _OF_A_HOSTS_PORT:
            raise ForbiddenError("this is a fleet's host", "Use the address of its replicas.")
        self._mark(trip, is_placed=bool(passing and passing.is_placed))
        if passing and passing.hops > _MOST_HOPS:
            raise UnreachedError("the sandbox is moving from host to host")
        if trip.visit.rule.operation == "list_stats" and not passing:
            return await self._gather(trip)
        give_up = time.monotonic() + PATIENCE
        while True:
            try:
                return await self._serve_once(app, trip)
            except UnreachedError:
                # The first server does the waiting.
                if passing or not trip.can_go_back or time.monotonic() > give_up:
                    raise
            await asyncio.sleep(_RETRY)

    def _mark(self, trip: Trip, *, is_placed: bool) -> None:
        if caller := trip.visit.caller:
            trip.scope["caller"] = replace(caller, is_placed=is_placed and self._fleet.is_a_host)

    async def _serve_once(self, app: ASGIApp, trip: Trip) -> None:
        try:
            node, key = await self.destinations.find(trip, trip.scope.get("caller"))
            await self._go(app, trip, node, key, is_placed=bool(node and not key))
        except Elsewhere as error:
            if not trip.can_go_back or "sandbox" in trip.visit.named:
                raise
            if isinstance(error.where, Needs):
                return await self._place(app, trip, error.where)
            await self._go(
                app, trip, await self._fleet.directory.find(error.where), None, is_placed=True
            )
        return None

    async def _go(
        self,
        app: ASGIApp,
        trip: Trip,
        node: Node | None,
        key: str | None,
        *,
        is_placed: bool,
        is_worth: WorthAnotherTry = lambda error: False,
    ) -> None:
        trip.go_back()
        if not node or node.id == self._fleet.host_id:
            if is_placed or key:
                self._mark(trip, is_placed=True)
            return await self._here(app, trip, key)
        passing = passing_of(trip, self._plane.store.changes.last, is_placed)
        if trip.scope["type"] == "websocket":
            return await carry_socket(trip, self._fleet.peers, node, passing)

        def on_answer(by: str | None) -> None:
            trip.scope["answered_by"] = by
            if key:
                self.destinations.remember(key, by)

        return await self._relay.carry(trip, node, passing, is_worth, on_answer)

    async def _here(self, app: ASGIApp, trip: Trip, key: str | None) -> None:
        task, was_cut = asyncio.current_task(), list[bool]()
        # The app leaves in its scope what the next try must not find there.
        scope = dict(trip.scope)
        if not (key and task and key in self._plane.host.sandboxes):
            return await app(scope, trip.receive, trip.send)
        self._fleet.check_may_run()

        def cut(had_no_effect: bool) -> None:
            if not was_cut:
                was_cut.append(had_no_effect)
                task.cancel()

        self._under_way[key].add(cut)
        try:
            return await app(scope, trip.receive, trip.send)
        except asyncio.CancelledError:
            if not was_cut:
                raise
            getattr(task, "uncancel", int)()
            kind = UnreachedError if was_cut[0] or trip.is_repeatable else ServerUnavailableError
            raise kind("the sandbox left its host while this was under way", "Try again.") from None
        finally:
            self._under_way[key].remove(cut)
            if not self._under_way[key]:
                del self._under_way[key]

    def _on_leave(self, key: str, was_at_rest: bool) -> None:
        for cut in list(self._under_way.get(key, ())):
            cut(was_at_rest)

    async def _place(self, app: ASGIApp, trip: Trip, needs: Needs) -> None:
        if not needs.waiter:
            return await self._try_the_hosts(app, trip, needs)
        team, give_up = needs.waiter.team_id, time.monotonic() + needs.patience
        size = needs.size_on(next(iter(self._fleet.placement.fitting(needs)), None))
        self._plane.oversight.quotas.check_alone(needs.waiter, [size])
        if self._waiting[team] >= MAX_WAITING:
            raise LimitError(f"the team has {MAX_WAITING} creates waiting", "Try again later.")
        self._waiting[team] += 1
        try:
            while True:
                try:
                    await self._plane.oversight.quotas.check_now(needs.waiter, size)
                    return await self._try_the_hosts(app, trip, needs)
                except (CapacityError, QuotaError) as error:
                    if time.monotonic() > give_up:
                        kind = QuotaError if isinstance(error, QuotaError) else CapacityError
                        message = f"there was no room in {needs.patience:g} s: {error.message}"
                        raise kind(
                            message, "Pause or delete some sandboxes, or wait longer."
                        ) from None
                await trip.body()
                await while_connected(
                    trip.receive, asyncio.sleep(random.uniform(0.5, 1) * _LOOK_AGAIN)
                )
        finally:
            self._waiting -= Counter([team])

    async def _try_the_hosts(self, app: ASGIApp, trip: Trip, needs: Needs) -> None:
        """Those whose reports show no room come last: they may make some, or have some by now."""
        placement, tried = self._fleet.placement, set[str]()
        failure: ClocheError | None = None

        def is_worth(error: ClocheError) -> bool:
            return isinstance(error, CapacityError) or (
                bool(needs.waiter) and isinstance(error, QuotaError)
            )

        await self._fleet.directory.freshen(1 if placement.fitting(needs) else 0)
        for runs in (True, True, True, False):
            try:
                node = placement.choose(needs, tried, runs=runs)
            except CapacityError:
                continue
            tried.add(node.id)
            try:
                return await self._go(app, trip, node, None, is_placed=True, is_worth=is_worth)
            except (CapacityError, UnreachedError) as error:
                if not trip.can_go_back:
                    raise
                failure = error
        if failure or not placement.fitting(needs):
            raise failure or placement.why_none(needs)
        raise UnreachedError(placement.why_none(needs).message)

    async def _gather(self, trip: Trip) -> None:
        """One list, of those of all the hosts that answer."""
        passing, items = passing_of(trip, self._plane.store.changes.last, True), []
        await trip.body()

        async def ask(node: Node) -> None:
            with contextlib.suppress(ServerUnavailableError):
                items.extend(
                    json.loads(await self._relay.fetch(trip, node, passing)).get("items", ())
                )

        nodes = self._fleet.directory.nodes.values()
        await asyncio.gather(
            *(ask(each) for each in nodes if each.is_live and each.row.role == "host")
        )
        await answer({"items": items, "next_cursor": None})(trip.scope, trip.receive, trip.send)
