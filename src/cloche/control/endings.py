"""How sandboxes go: deleted, abandoned, or at the end of their lifetime."""

from __future__ import annotations

import logging
from functools import partial
from typing import TYPE_CHECKING

from cloche.control.access import Caller
from cloche.control.books.owners import Owner
from cloche.control.store import Row
from cloche.errors import ClocheError, DiskFullError, ServerUnavailableError

if TYPE_CHECKING:
    from cloche.control.plane import ControlPlane

_RETRY = 10
log = logging.getLogger(__name__)


class Endings:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane

    async def delete(self, caller: Caller, reference: str, force: bool) -> None:
        row = await self._plane.sandboxes.find_settled(caller, reference)

        async def delete() -> None:
            try:
                if not force and row.state != "deleting":
                    await self._plane.states.hand_over(row.id, "requested")
            except ClocheError as error:
                if row.id in self._plane.host.sandboxes:
                    hint = (
                        "Mend that, or give force=True or --force, and lose what they have gained."
                    )
                    raise type(error)(
                        f"its volumes can't be saved: {error.message}", hint
                    ) from None
            await self._plane.sandboxes.delete(row.id, state_reason="requested")

        await self._plane.sandboxes.tasks.finish(delete())

    async def _hand_over_unasked(self, key: str, reason: str) -> None:
        """A full disk is waited out. A guest that won't hand over its volumes is not."""
        try:
            await self._plane.states.hand_over(key, reason)
        except (DiskFullError, ServerUnavailableError):
            raise
        except ClocheError as error:
            log.error("%s goes without its volumes being saved: %s", key, error)

    async def abandon(self, key: str) -> None:
        try:
            # A request that outlasts a move starts the clock here again.
            row = await self._plane.sandboxes.by_id(key)
            if row and row.host_id != self._plane.fleet.host_id:
                return
            await self._hand_over_unasked(key, "abandoned")
            await self._plane.sandboxes.delete(key, state_reason="abandoned")
        except (DiskFullError, ServerUnavailableError):
            self._plane.throwaways.start_clock(key, _RETRY)

    async def expire(self, row: Row) -> None:
        for expirer in self._plane.expirers:
            if await expirer(row):
                return
        if row.on_expiry == "delete":
            await self._hand_over_unasked(row.id, "lifetime")
        elif row.state != "failed":
            rest = self._plane.states.stop if row.on_expiry == "stop" else self._plane.states.pause
            await rest(row.id, "lifetime")
        now = await self._plane.sandboxes.find(Caller(row.team_id), row.id)
        if (now.expires_at, now.on_expiry) != (row.expires_at, row.on_expiry):
            return
        if row.on_expiry == "delete":
            await self._plane.sandboxes.delete(row.id, state_reason="lifetime")
        else:
            await self._plane.sandboxes.update(row.id, expires_at=None)

    async def free(self, key: str) -> None:
        """All that it holds but its row."""
        plane = self._plane
        is_ours = key in plane.host.sandboxes
        await self.let_go(key)
        if key not in plane.oversight.owners and (row := await plane.sandboxes.by_id(key)):
            plane.oversight.owners[key] = Owner(row.team_id, row.key_id)
        await plane.saving.trim(key, 0, of_all=plane.oversight.keeps_nothing_of(key))
        await plane.depot.drop(key, is_ours)
        await plane.oversight.forget(key)

    async def let_go(self, key: str) -> None:
        """What it has on this host, but for its owner, who is needed until the last reading."""
        plane = self._plane
        plane.keepers.forget(key)
        plane.previews.forget(key)
        await plane.publishing.forget(key)
        await plane.turns.take(key, partial(plane.host.delete, key), last=True)
        plane.throwaways.stop_clock(key)
        plane.networks.forget(key)
        plane.volumes.forget(key)
        plane.sandboxes.forget(key)
