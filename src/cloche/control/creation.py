"""How sandboxes come to be: created, borrowed for some work, or forked."""

from __future__ import annotations

import contextlib
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.books.owners import Owner
from cloche.control.networks import Terms
from cloche.control.options import SandboxOptions
from cloche.control.origins import Origin
from cloche.control.registry import Request
from cloche.control.store import Row
from cloche.control.volumes import mounts_column
from cloche.control.waiting import reserved
from cloche.errors import SetupPendingError
from cloche.host.activity import COPYING
from cloche.host.entrypoints import IN_THE_BACKGROUND, through_entrypoint
from cloche.host.imaging.news import News
from cloche.host.readiness import START
from cloche.host.sandbox import Sandbox

if TYPE_CHECKING:
    from cloche.control.plane import ControlPlane

_INHERITED = ("isolation", "tags", "idle_timeout", "expires_at", "on_expiry", "labels")


class Creation:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane, self._host, self._fleet = plane, plane.host, plane.fleet

    async def _origin(self, caller: Caller, options: SandboxOptions, news: News | None) -> Origin:
        plane = self._plane
        if options.agent is not None:
            # A missing key is told before an image is built for minutes.
            await self._terms(caller, options, None)
        options = await plane.agents.with_its_image(caller, options)
        origin = await plane.origins.find(plane.allowed(caller), options, news)
        if origin.saved:
            await plane.depot.fetch_saved(origin.saved.id)
        elif origin.order.root:
            await plane.depot.fetch_image(origin.order.root)
        if not (self._fleet.is_alone or origin.order.memory):
            await plane.depot.provide(self._host.planner.need(origin.order))
        return origin

    async def _terms(self, caller: Caller, options: SandboxOptions, saved: Row | None) -> Terms:
        agents = self._plane.agents
        terms = await self._plane.networks.terms_for(caller, options, saved)
        if options.agent is None:
            return terms
        caller.require("secrets:use")
        return agents.equip(
            caller, options.agent, (await agents.find(caller, options.agent)).keys, terms
        )

    async def create(
        self, caller: Caller, options: SandboxOptions, key: str | None, wait_for_setup: bool
    ) -> Row:
        region = await self._fleet.place(caller, options)
        origin = await self._origin(caller, options, News() if wait_for_setup else None)
        row = await self._create(
            caller, options, replace(origin, region=region), key, wait_for_setup
        )
        # An earlier try may have made it on another host.
        self._fleet.check_is_here(row)
        return row

    async def _create(
        self, caller: Caller, options: SandboxOptions, origin: Origin, key: str | None, waits: bool
    ) -> Row:
        plane, host, order = self._plane, self._host, origin.order
        with host.shelf.holding(order.root or ""), contextlib.ExitStack() as room:
            terms = await self._terms(caller, options, origin.saved)
            team = plane.oversight.teams.find(caller.team_id).name
            wanted = await plane.volumes.wanted(caller, team, options.volumes or {})
            filled = {path: row.id for path, row in wanted.volumes.items()}
            order = replace(order, mounts=wanted.mounts, volumes=filled)
            makeup = await host.planner.makeup(order, waits)
            plane.volumes.check_inherited(caller, team, makeup)
            start = None
            if options.entrypoint:
                settings = host.shelf.record(makeup.image).settings
                start = through_entrypoint(settings, IN_THE_BACKGROUND)
            values = options.model_dump(include={"name", "tags", "throwaway"}) | vars(order.size)
            values |= makeup.model_dump(include={"engine", "isolation", "init", "nested"})
            values |= {"image": order.image, "image_digest": makeup.image}
            values |= {"volumes": mounts_column(makeup, wanted.held), "state_reason": "created"}
            values |= terms.columns() | origin.columns() | {"labels": options.labels or {}}

            async def make(ids: list[str]) -> dict[str, object]:
                plane.enrol(ids[0], owner, terms)
                await plane.volumes.attach(ids[0], wanted)
                room.close()
                making = partial(host.create, ids[0], order, makeup)
                await plane.states.with_room("create", ids, order.size, making)
                if start:
                    await host.sandbox(ids[0]).commands.start(START, start)
                if options.throwaway:
                    plane.throwaways.start_clock(ids[0])
                return options.upkeep_columns()

            owner = Owner(caller.team_id, caller.key_id, options.name, options.tags)
            request = Request(caller, key, options.model_dump(exclude={"logins", "queue_timeout"}))
            # A fleet's creates have done their waiting before they come to a host.
            seconds = options.queue_timeout if self._fleet.is_alone else None
            if seconds and not await plane.sandboxes.made_for(request):
                waiting = reserved(plane.oversight, plane.states, host, caller, order.size, seconds)
                room.callback(await waiting)
            return (await plane.looked_after(plane.sandboxes.create(request, values, make)))[0]

    async def set_up(self, caller: Caller, options: SandboxOptions, news: News | None) -> None:
        """All that a create with these options would wait for. Without `news` it only asks."""
        if not (order := (await self._origin(caller, options, news)).order).memory:
            need = self._host.planner.need(order)
            if news:
                await self._host.setup.provide(need, news.progress)
            elif self._host.setup.is_pending(need):
                raise SetupPendingError(
                    "this server has yet to fetch the engine or build the image"
                )

    @contextlib.asynccontextmanager
    async def borrow(
        self, caller: Caller, options: SandboxOptions, root: str | None, will_recur: bool = False
    ) -> AsyncIterator[tuple[Row, Sandbox]]:
        """As a throwaway, so that it goes even if the server dies meanwhile."""
        region = await self._fleet.place(caller, options)
        origin = await self._origin(caller, options, News())
        order = replace(origin.order, will_recur=will_recur)
        order = replace(order, root=root, image=f"sha256:{root}") if root else order
        throwaway = options.model_copy(update={"throwaway": True})
        origin = replace(origin, order=order, region=region)
        row = await self._create(caller, throwaway, origin, None, True)
        try:
            async with self._plane.use(caller, row.id) as found:
                yield found
        finally:
            await self._plane.sandboxes.delete(row.id, state_reason="requested")

    async def fork(
        self,
        caller: Caller,
        reference: str,
        count: int,
        key: str | None,
        lifetime: float | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> list[Row]:
        """Children have no names, are no throwaways, and by default their parent's deadline."""
        plane = self._plane
        async with plane.use(caller, reference, COPYING) as (parent, sandbox):
            values = schema.makeup_of(parent) | {name: getattr(parent, name) for name in _INHERITED}
            if (terms := plane.networks.terms_of(parent.id)).has_secrets:
                caller.require("secrets:use")
            team, makeup = plane.oversight.teams.find(caller.team_id).name, sandbox.record.makeup
            plane.volumes.check_inherited(caller, team, makeup)
            values |= terms.columns() | {"parent_id": parent.id, "throwaway": False}
            values |= {"volumes": mounts_column(makeup, {}), "state_reason": "forked"}
            values |= {"labels": labels} if labels else {}

            async def make(ids: list[str]) -> dict[str, object]:
                own, send_the_rest = await self._fleet.share_out(parent, ids, labels)
                owner = Owner(caller.team_id, caller.key_id, None, parent.tags)
                plane.oversight.owners |= dict.fromkeys(ids, owner)
                for each in own:
                    plane.enrol(each, owner, terms)
                forking = partial(self._host.fork, parent.id, own, send_the_rest)
                await plane.states.with_room("fork", ids, makeup.size, forking)
                for each in set(ids).difference(own):
                    del plane.oversight.owners[each]
                return {"expires_at": time.time() + lifetime} if lifetime else {}

            request = Request(caller, key, ["fork", parent.id, count, *filter(None, [labels])])
            return await plane.looked_after(plane.sandboxes.create(request, values, make, count))
