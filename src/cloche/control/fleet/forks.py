"""Forks whose children are spread over hosts. The checkpoint goes by way of the bucket."""

from __future__ import annotations

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from cloche.control.books.owners import Owner
from cloche.control.fleet.buckets import BucketUnavailableError
from cloche.control.fleet.directory import Node
from cloche.control.fleet.holdings import TABLE, Deposit
from cloche.control.fleet.losses import BOXES
from cloche.control.fleet.peers import Json, Line, UnreachedError, closed_on_failure
from cloche.control.ids import new_id
from cloche.control.networks import Terms
from cloche.control.store import NOT_TAKEN, Row
from cloche.control.surroundings import SendChildren
from cloche.errors import CapacityError, ServerUnavailableError
from cloche.host.makeup import Makeup
from cloche.system.tasks import Tasks, all_settled

if TYPE_CHECKING:
    from cloche.control.fleet.member import Member
    from cloche.control.plane import ControlPlane

_LAST_WORD, _POLL = 300, 0.05


class Forks:
    def __init__(self, fleet: Member, plane: ControlPlane) -> None:
        self._fleet, self._plane, self.tasks = fleet, plane, Tasks()
        fleet.peers.handlers["children"] = self._serve

    async def share_out(
        self, parent: Row, ids: Sequence[str], labels: Mapping[str, str] | None
    ) -> tuple[Sequence[str], SendChildren | None]:
        fleet, needs = self._fleet, await self._fleet.demands.of_running(parent)
        needs = replace(needs, labels=tuple(sorted(labels.items()))) if labels else needs
        home, shares = await fleet.directory.find(fleet.host_id), defaultdict[Node, list[str]](list)
        fits_here = home and not needs.lacking(home)
        try:
            for each in ids:
                shares[fleet.placement.choose(needs, home=home)].append(each)
            own = shares.pop(home, []) if home else []
            if shares:
                await fleet.depot.check(parent.region)
        except (CapacityError, BucketUnavailableError):
            # This host may yet make room, by putting others to sleep.
            if fits_here:
                return ids, None
            raise
        return own, partial(self._send, parent, shares) if shares else None

    async def _send(
        self, parent: Row, shares: Mapping[Node, list[str]], folder: Path, saved: Awaitable[None]
    ) -> None:
        """The hosts get their machines ready while the checkpoint is written and sent."""
        depot, record = self._fleet.depot, self._plane.host.sandbox(parent.id).record
        owner = f"fork {new_id('fo')}"
        about = {"makeup": record.makeup.model_dump(mode="json"), "env": record.env, "owner": owner}

        async def keep() -> None:
            await asyncio.shield(saved)
            await depot.holdings.keep(Deposit(owner, folder, parent.region))

        async def ask(node: Node, ids: list[str]) -> None:
            line = await self._fleet.peers.begin(node, "children", ids=ids, **about)
            with closed_on_failure(line, node):
                await asyncio.shield(kept)
                await line.say()
                await line.hear()
            line.close(in_order=True)

        await depot.keep_makeup(record.makeup)
        kept = asyncio.ensure_future(keep())
        try:
            await all_settled([kept, *(ask(*each) for each in shares.items())])
        except UnreachedError as error:
            raise ServerUnavailableError(error.message, error.hint) from None
        finally:
            self.tasks.spawn(self._drop(owner))

    async def _drop(self, owner: str) -> None:
        with contextlib.suppress(*NOT_TAKEN):
            await self._fleet.depot.holdings.drop(TABLE.c.owner == owner)

    async def _serve(self, line: Line, asked: Json) -> None:
        await self.tasks.finish(self._make(line, asked))

    async def _make(self, line: Line, asked: Json) -> None:
        plane, fleet, ids = self._plane, self._fleet, asked["ids"]
        makeup = Makeup.model_validate(asked["makeup"])

        async def fill(folder: Path) -> None:
            await line.hear()
            if not (holding := await fleet.depot.holdings.find(asked["owner"])):
                raise ServerUnavailableError(
                    "the parent's host has given the fork up", "Try again."
                )
            await fleet.depot.fetch_into(holding, folder, "the parent's memory")

        with plane.sandboxes.making(ids):
            try:
                fleet.check_may_run()
                are_new = BOXES.id.in_(ids), BOXES.state == "creating"
                rows = await plane.sandboxes.reassign(*are_new, host_id=fleet.host_id)
                for row in rows:
                    plane.enrol(
                        row.id, Owner(row.team_id, row.key_id, None, row.tags), Terms.of(row)
                    )
                await fleet.depot.fetch_makeup(makeup)
                await plane.host.sources.learn(makeup.image)
                cloning = partial(
                    plane.host.clone, [row.id for row in rows], makeup, asked["env"], fill
                )
                await plane.states.with_memory(cloning)
                await line.say()
            except BaseException:
                await asyncio.shield(all_settled(fleet.moves.let_go(each) for each in ids))
                raise
            with contextlib.suppress(OSError):
                await line.read()
            await all_settled(self._until_made(each) for each in ids)

    async def _until_made(self, key: str) -> None:
        """The parent's host has the last word, since it is all of them or none."""
        rows = self._plane.sandboxes
        with anyio.move_on_after(_LAST_WORD):
            while True:
                with contextlib.suppress(*NOT_TAKEN):
                    if not (row := await rows.by_id(key)) or row.state == "deleting":
                        return await self._fleet.moves.let_go(key)
                    if row.state != "creating":
                        rows.remember(row)
                        return self._plane.look_after(row)
                await asyncio.sleep(_POLL)
        return await rows.delete(key, **rows.never_made)
