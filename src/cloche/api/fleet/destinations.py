"""Which server each route is for. A create says so itself, once its options have been read."""

from __future__ import annotations

import contextlib
import json
from urllib.parse import parse_qs

from cloche.api.fleet.trips import Trip
from cloche.api.vercel.records import SANDBOXES, name_in
from cloche.control import schema
from cloche.control.access import Caller
from cloche.control.fleet.directory import Node, favourite
from cloche.control.fleet.member import Member
from cloche.control.fleet.needs import Elsewhere, Needs
from cloche.control.fleet.peers import UnreachedError
from cloche.control.ids import is_id
from cloche.control.plane import ControlPlane
from cloche.control.store import Row, StoreUnavailableError
from cloche.errors import NotFoundError

_MOST_REMEMBERED = 100_000
# The store answers these, for a sandbox that no host has.
_OF_THE_ROW = {"delete_sandbox", "e2b_kill_sandbox", "e2b_get_sandbox"}
# Tickets and waiting logins are in the memory of one server.
_OF_THE_STEWARD = {"create_ticket", "begin_session", "finish_sso"}
_OF_THE_STEWARD |= {"start_login", "approve_login", "collect_login"}
# Uploads, builds' caches and their logs are on one host, so each team has a favourite.
_WORKSHOPS_ROUTES = """get_server set_up set_up_terminal upload_archive list_images get_image
    pull_image import_image build_image prune_images delete_image create_template claim_template
    import_snapshot export_snapshot create_volume resize_volume e2b_create_volume e2b_request_build
    e2b_ask_for_upload e2b_upload_files e2b_start_build e2b_get_build e2b_list_builds
    e2b_get_template e2b_list_templates e2b_delete_template vercel_get_or_create_drive
    vercel_fork_drive vercel_get_snapshot vercel_delete_snapshot"""
_OF_A_WORKSHOP = set(_WORKSHOPS_ROUTES.split())


class Destinations:
    def __init__(self, plane: ControlPlane, fleet: Member) -> None:
        self._plane, self._fleet = plane, fleet
        self._last: dict[str, str] = {}
        """Who last answered for each sandbox. That host passes on what is no longer for it."""

    def remember(self, subject: str, node_id: str | None) -> None:
        self._last.pop(subject, None)
        if node_id:
            self._last[subject] = node_id
        if len(self._last) > _MOST_REMEMBERED:
            del self._last[next(iter(self._last))]

    def _remembered(self, subject: str) -> Node | None:
        node = self._fleet.directory.nodes.get(self._last.get(subject, ""))
        is_other = (
            node and node.id != self._fleet.host_id and not self._fleet.directory.is_shunned(node)
        )
        return node if node and is_other and node.row.state == "ready" else None

    async def of_a_sandbox(self, key: str, *, may_remember: bool) -> Node | None:
        """By its id alone. Its host checks the caller's right to it."""
        if await self._fleet.has(key):
            return None
        if node := may_remember and self._remembered(key):
            return node
        try:
            node = await self._fleet.host_of(await self._plane.sandboxes.by_id(key))
        except StoreUnavailableError:
            if not (node := await self._fleet.search_for(key)):
                raise
        self.remember(key, node.id if node else None)
        return node

    async def find(self, trip: Trip, caller: Caller | None) -> tuple[Node | None, str | None]:
        """None for this server. With the sandbox's id, if it is about one."""
        named, operation = trip.visit.named, trip.visit.rule.operation
        if operation in _OF_THE_STEWARD and "passing" not in trip.scope:
            return self._fleet.directory.steward(), None
        if not caller or operation == "get_sandbox":
            return None, None
        if "sandbox" in named:
            return await self._of_the_named(trip, caller, named["sandbox"])
        if operation.startswith("vercel_") and (name := await _vercel_name(trip)):
            return await self._of_vercels(trip, caller, name)
        if operation.startswith("e2b_") and "/volumecontent/" in trip.scope["path"]:
            volume = await self._plane.volumes.registry.find(caller, named["volume"])
            for held in (await self._plane.volumes.holders([volume.id]))[volume.id]:
                if not held.read_only:
                    return await self.of_a_sandbox(
                        held.sandbox_id, may_remember=False
                    ), held.sandbox_id
            return self._workshop(trip, caller, caller.team_id, volume.region), None
        if operation in _OF_A_WORKSHOP:
            region = parse_qs(trip.scope["query_string"].decode("latin-1")).get("region", [""])[-1]
            return self._workshop(
                trip, caller, caller.team_id, region.strip().lower() or None
            ), None
        if (
            operation in ("vercel_create_sandbox", "run_code_in_a_throwaway")
            and not caller.is_placed
        ):
            raise Elsewhere("it has yet to be placed", Needs())
        return None, None

    async def _of_the_named(
        self, trip: Trip, caller: Caller, reference: str
    ) -> tuple[Node | None, str | None]:
        may_remember, row = "passing" not in trip.scope, None
        is_at_hand = await self._fleet.has(reference) or (
            may_remember and self._remembered(reference)
        )
        if not is_at_hand:
            try:
                row = await self._plane.sandboxes.find(caller, reference)
            except StoreUnavailableError:
                if not (
                    is_id(reference, "sb") and (node := await self._fleet.search_for(reference))
                ):
                    raise
                return node, reference
            except NotFoundError:
                return None, None
        if not row:
            return await self.of_a_sandbox(reference, may_remember=may_remember), reference
        if row.host_id == schema.NOWHERE and trip.visit.rule.operation in _OF_THE_ROW:
            return None, None
        return await self._fleet.host_of(row), row.id

    async def _of_vercels(
        self, trip: Trip, caller: Caller, name: str
    ) -> tuple[Node | None, str | None]:
        """A name's turns are taken on one host: its box's, if it has one."""
        subject = f"{caller.team_id} {name}"
        rows: list[Row] = []
        if name.isprintable():
            rows = await self._plane.annexes.where(caller, SANDBOXES, schema.annexes.c.key == name)
        if rows and (key := rows[0].sandbox_id):
            node = await self.of_a_sandbox(key, may_remember=False)
            self.remember(subject, node.id if node else None)
            return node, key
        is_gone = not (
            rows or caller.is_placed or trip.visit.rule.operation == "vercel_create_sandbox"
        )
        return (self._remembered(subject) if is_gone else None) or self._workshop(
            trip, caller, subject, None
        ), None

    def _workshop(
        self, trip: Trip, caller: Caller, subject: str, region: str | None
    ) -> Node | None:
        if caller.is_placed:
            return None
        self._fleet.check_region(region)
        fitting = self._fleet.placement.fitting(needs := Needs(region=region))
        if answering := [each for each in fitting if not self._fleet.directory.is_shunned(each)]:
            return favourite(answering, subject)
        why = self._fleet.placement.why_none(needs)
        raise UnreachedError(why.message) if fitting else why


async def _vercel_name(trip: Trip) -> str | None:
    named = trip.visit.named
    if trip.visit.rule.operation == "vercel_create_sandbox":
        with contextlib.suppress(ValueError, AttributeError, RecursionError):
            return str(json.loads(await trip.body()).get("name") or "") or None
    return name_in(named["session"]) if "session" in named else named.get("name")
