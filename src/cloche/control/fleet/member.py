"""A server's surroundings in a fleet. It puts the other parts of this package together."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from cloche.control.access import Caller
from cloche.control.fleet.buckets import Buckets
from cloche.control.fleet.cache import Cache
from cloche.control.fleet.demands import Demands
from cloche.control.fleet.depot import SharedDepot
from cloche.control.fleet.directory import Directory, Node
from cloche.control.fleet.forks import Forks
from cloche.control.fleet.founding import finish_founding
from cloche.control.fleet.hosts import FleetHosts
from cloche.control.fleet.keys import NodeKeys
from cloche.control.fleet.lease import Lease
from cloche.control.fleet.losses import BOXES
from cloche.control.fleet.moves import Moves
from cloche.control.fleet.needs import Elsewhere, Needs
from cloche.control.fleet.peers import Json, Line, Peers, UnreachedError
from cloche.control.fleet.placement import Placement
from cloche.control.fleet.reports import Report, report_of
from cloche.control.fleet.steward import Steward
from cloche.control.fleet.tally import SharedTally
from cloche.control.fleet.upkeep import Upkeep
from cloche.control.options import SandboxOptions
from cloche.control.plane import ControlPlane
from cloche.control.schema import NOWHERE
from cloche.control.store import Row, Store
from cloche.control.surroundings import SendChildren, Surroundings
from cloche.control.vault import Vault
from cloche.errors import ClocheError, SandboxNotFoundError
from cloche.host.host import Host
from cloche.host.setup import Need
from cloche.images.recipes import RECIPES
from cloche.network.pipes import Pipe, join_and_close
from cloche.system.tasks import Tasks, repeat

_GLANCE = 0.25


class Member(Surroundings):
    is_alone = False
    is_leaving = False
    """Nomad is draining its machine, and will end it whatever it still has."""
    depot: SharedDepot

    def __init__(
        self, host: Host, host_id: str, store: Store, vault: Vault, buckets: Buckets
    ) -> None:
        super().__init__(host, host_id)
        assert host.config.fleet and host.config.node
        self.settings, self.node, self._host = host.config.fleet, host.config.node, host
        self.is_a_host, self.buckets, self._tasks = self.node.role == "host", buckets, Tasks()
        self.depot = SharedDepot(
            host, store, buckets, bytes.fromhex(vault.sign(b"objects")), host_id
        )
        self.tally = SharedTally(host.capacity, store)
        self.directory = Directory(store, self.settings.lease_seconds)
        self.placement, self.hosts = Placement(self.directory), FleetHosts(store, self.directory)
        self.peers = Peers(NodeKeys(self.node.keys), self.directory, store.changes)
        self.peers.handlers |= {"port": self._serve_port, "has": self._serve_has}
        self.lease = Lease(host, store, buckets[None], host_id, self.settings, self.node)
        host.setup.borrow, host.setup.lend = self.depot.provide, self.depot.share

    @property
    def is_steward(self) -> bool:
        return self.lease.is_steward

    async def before_adoption(self, plane: ControlPlane) -> None:
        self._plane, self.demands = plane, Demands(plane, self.depot.holdings)
        self.moves, self.forks = Moves(self, plane), Forks(self, plane)
        self.cache, self.upkeep = Cache(self, plane), Upkeep(self, plane)
        self.steward = Steward(self, plane)
        self.lease.report, self.lease.settle = self._report, self.upkeep.settle_unadopted
        await self.lease.open()
        self.lease.settle = self.upkeep.settle_all
        await self.depot.take_stock()

    async def after_recovery(self) -> None:
        store, lease = self._plane.store, self.settings.lease_seconds
        await finish_founding(store, self.host_id, self.upkeep.store_everything)
        await self.directory.refresh()
        self._tasks.spawn(repeat(self._hear_news, _GLANCE * (1 + 3 * self.is_a_host)))
        self.steward.start()
        if self.is_a_host:
            self._tasks.spawn(self._share_set_up())
            self._tasks.spawn(repeat(self._drain_if_asked, _GLANCE))
            for chore in (self.upkeep.settle, self.upkeep.store_the_rest, self.cache.trim):
                self._tasks.spawn(repeat(chore, lease / 2, most_busy=0.1))

    async def _hear_news(self) -> None:
        await self._plane.store.changes.catch_up()
        await self._plane.events.hear_of_others()
        if not self.is_a_host or self.peers.are_connected():
            await self.directory.freshen(0.5)

    async def _share_set_up(self) -> None:
        roster = self._host.roster
        needs = [
            Need(None, each, packs=True, viewer=True, terminal=True) for each in RECIPES.values()
        ]
        for need in (*needs, Need(roster["gvisor"], None), Need(roster["kvm"], None)):
            await self.depot.share(need)

    async def _drain_if_asked(self) -> None:
        has_some = self._host.sandboxes.ids() or self._host.pools.saved_sizes()
        if self.lease.drained_by and has_some:
            # The lease's word is a beat old, and placement may be sending it new ones already.
            await self.directory.refresh()
            if self.directory.nodes[self.host_id].row.drained_by:
                await self.upkeep.drain()
                return await asyncio.sleep(self.lease.interval * bool(self._host.sandboxes.ids()))
        self.upkeep.stuck = None
        return None

    async def close(self) -> None:
        await self.peers.close()
        for tasks in (self._tasks, self.steward.tasks):
            await tasks.drain(0)
        for tasks in (self.moves.tasks, self.forks.tasks):
            await tasks.drain(10)
        await self.lease.close()

    def _report(self) -> Report:
        more = {"cache_bytes": self.cache.size, "fetched_bytes": self.depot.holdings.fetched_bytes}
        own = {"emulates_for_all": self._plane.may_emulate, "stuck": self.upkeep.stuck}
        return report_of(self._host, self.node, self.cache.newest_first(), **more, **own)

    def check_may_run(self) -> None:
        if not self.lease.is_held:
            raise UnreachedError(f"the host {self.node.name!r} is cut off from the fleet")

    def check_region(self, region: str | None, *, is_here: bool = False) -> None:
        self.buckets[region]
        if is_here and region not in (None, self.node.region):
            raise Elsewhere(f"this host is not in the region {region!r}", Needs(region=region))

    async def place(self, caller: Caller, options: SandboxOptions) -> str | None:
        options.refuse_what_cannot_be_honoured()
        needs, source = await self.demands.of_options(caller, options)
        self.check_region(needs.region)
        own = self.directory.nodes.get(self.host_id)
        lacked = needs.lacking(own) if own and self.is_a_host and caller.is_placed else "a choice"
        if lacked:
            raise Elsewhere(f"this host lacks {lacked}", needs)
        if source and source._mapping.get("pool_size") and source.host_id == NOWHERE:
            await self._take_over_the_pool(source)
        return needs.region

    async def _take_over_the_pool(self, template: Row) -> None:
        await self.depot.fetch_saved(template.id)
        for row in await self._plane.templates.registry.update(template.id, host_id=self.host_id):
            await self._plane.templates.keep_pool(row)
        await self._plane.store.changes.tell("template", template.id)

    def check_is_here(self, row: Row) -> None:
        if row.host_id not in (self.host_id, NOWHERE):
            raise Elsewhere("an earlier try has made it on another host", row.host_id)

    async def share_out(
        self, parent: Row, ids: Sequence[str], labels: Mapping[str, str] | None
    ) -> tuple[Sequence[str], SendChildren | None]:
        return await self.forks.share_out(parent, ids, labels)

    async def makers(self, key: str | None) -> Mapping[str, str | None]:
        query = sa.select(BOXES.id, BOXES.key_id).where(
            BOXES.id == key if key else BOXES.key_id.is_not(None)
        )
        return {row.id: row.key_id for row in await self._plane.store.read(query)}

    async def wake_elsewhere(self, key: str) -> None:
        await self.moves.wake_elsewhere(key)

    def pool_ready(self, template: Row) -> int:
        node = self.directory.nodes.get(template.host_id)
        return node.report.pools.get(template.id, 0) if node and node.id != self.host_id else 0

    async def has(self, key: str) -> bool:
        """Whether the sandbox is on this host, once it has done any coming or going."""
        await self.moves.until_settled(key)
        return key in self._host.sandboxes

    async def host_of(self, row: Row | None) -> Node | None:
        """None if this server is to answer. A sandbox that is nowhere is brought to a host."""
        while row and not await self.has(row.id):
            if row.host_id not in (NOWHERE, self.host_id):
                if node := await self.directory.find(row.host_id):
                    return node
                raise UnreachedError("the sandbox's host is not known yet")
            if row.state == "creating":
                await asyncio.sleep(0.02)
            elif row.state == "deleting" or not await self._bring(row):
                break
            row = await self._plane.sandboxes.by_id(row.id)
        return None

    async def _bring(self, row: Row) -> bool:
        if row.host_id == NOWHERE:
            return await self.moves.bring(row)
        # Either it has just left, or it is not known how its claim went.
        fresh = await self._plane.sandboxes.by_id(row.id)
        if not fresh or fresh.host_id != self.host_id or await self.has(row.id):
            return True
        if is_stored := bool(await self.demands.of_stored(fresh)):
            await self.moves.take(row.id)
        return is_stored

    async def search_for(self, key: str) -> Node | None:
        """By asking every host, for when the store is away."""

        async def has_it(node: Node) -> bool:
            with contextlib.suppress(ClocheError):
                return bool((await self.peers.call(node, "has", key=key))["has"])
            return False

        # Just after another outage, the last reading may have had none of them as live.
        known = self.directory.nodes.values()
        hosts = [each for each in known if (each.row.role, each.row.state) == ("host", "ready")]
        answers = await asyncio.gather(*map(has_it, hosts))
        return next((node for node, has in zip(hosts, answers, strict=True) if has), None)

    async def _serve_has(self, line: Line, asked: Json) -> None:
        await line.say(has=self.lease.is_held and await self.has(asked["key"]))

    async def dial(self, row: Row, port: int) -> Pipe | None:
        if not (node := await self.host_of(row)):
            return None
        return (await self.peers.dial(node, "port", key=row.id, port=port))[1]

    async def open_door(self, door: str, caller: Caller, key: str) -> Pipe | None:
        if not (node := await self.host_of(await self._plane.sandboxes.by_id(key))):
            return None
        return (await self.peers.dial(node, door, team=caller.team_id, key=key))[1]

    async def _serve_port(self, line: Line, asked: Json) -> None:
        if not await self.has(asked["key"]):
            raise SandboxNotFoundError("the sandbox has moved")
        guest = await self._plane.networks.dial_here(asked["key"], asked["port"])
        with contextlib.ExitStack() as undo:
            undo.callback(guest.close, in_order=False)
            await line.say()
            await join_and_close(line, guest)
