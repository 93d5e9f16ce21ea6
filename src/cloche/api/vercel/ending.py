"""How a session ends. Each method's caller has the sandbox's turn."""

from __future__ import annotations

import contextlib
import logging
import time

from cloche.api.vercel.keepsakes import Keepsake, Keepsakes
from cloche.api.vercel.names import Names
from cloche.api.vercel.records import Named, Usage, now
from cloche.control.access import Caller
from cloche.control.books.ledger import DAY, Question
from cloche.control.options import SandboxChanges
from cloche.control.plane import ControlPlane
from cloche.control.store import Row
from cloche.errors import ClocheError, LimitError, SandboxNotFoundError

_FORGOTTEN_AFTER = 14 * DAY
log = logging.getLogger(__name__)


class Ending:
    def __init__(self, plane: ControlPlane, names: Names, keepsakes: Keepsakes) -> None:
        self._plane, self._names, self._keepsakes = plane, names, keepsakes

    async def stop(
        self, caller: Caller, named: Named, row: Row, reason: str, expiration: float | None = None
    ) -> Keepsake | None:
        """The box stays, stopped, if it has files to keep and holds no drive.

        With the reason "snapshot", even a sandbox that is not persistent keeps its files.
        """
        has_failed, is_manual = row.state == "failed", reason == "snapshot"
        keeps_files = (named.persistent or is_manual) and not has_failed
        keepsake, over_quota = None, None
        # A visitor would wake it.
        for port in named.ports:
            await self._plane.previews.close(row.id, port)
        if keeps_files:
            await self._stop_box(named, row, "lifetime" if reason == "timeout" else "requested")
            try:
                keepsake = await self.keep_files(caller, named, row, is_manual, expiration)
            except LimitError as error:
                over_quota = error
                log.warning("%s keeps its files, but has no snapshot: %s", row.id, error.message)
        session = named.session
        session.status, session.stop_reason = "failed" if has_failed else "stopped", reason
        session.stopped = named.updated = now()
        await self._meter(caller, named)
        if (keeps_files and not named.box.has_mounts) or over_quota:
            await self._last_until(caller, named, keepsake.row.expires_at if keepsake else None)
            await self._names.save(caller, named)
        else:
            await self.release(caller, named)
            await self._forget_the_idle(caller)
        if keepsake and named.retention:
            await self._keepsakes.evict(caller, named, await self._names.all(caller))
        if over_quota and is_manual:
            raise over_quota
        return keepsake

    async def _stop_box(self, named: Named, row: Row, why: str) -> None:
        """If it can't be stopped, as on a full disk, its session goes on with its ports."""
        try:
            await self._plane.states.stop(row.id, why)
        except ClocheError:
            for port in named.ports:
                with contextlib.suppress(ClocheError):
                    await self._plane.previews.open(row, port, public=True)
            raise

    async def keep_files(
        self, caller: Caller, named: Named, row: Row, is_manual: bool, expiration: float | None
    ) -> Keepsake:
        keepsake = await self._keepsakes.take(caller, named, row, is_manual, expiration)
        named.current_snapshot = named.box.snapshot = keepsake.row.id
        named.box.saved_at = self._plane.host.sandbox(row.id).record.saved_at
        return keepsake

    def has_news(self, named: Named) -> bool:
        """Whether its kept box has files that no snapshot has, as after use by the native API."""
        record = self._plane.host.sandbox(named.box.id).record
        return record.state != "stopped" or record.saved_at != named.box.saved_at

    async def _meter(self, caller: Caller, named: Named) -> None:
        oversight, box, session = self._plane.oversight, named.box, named.session
        await oversight.metering.read([box.id])
        await oversight.metering.spool.flush()
        question = Question(caller.team_id, "sandbox", box.id, None, 0, time.time() + DAY)
        total = box.metered
        for row in (await oversight.ledger.page(question, None, 1))[0]:
            cpu, ingress, egress = map(round, (row.cpu_seconds * 1000, row.bytes_in, row.bytes_out))
            total = Usage(cpu=cpu, ingress=ingress, egress=egress)
        session.usage, box.metered = total.plus(box.metered, -1), total
        session.usage.duration = named.status_updated - session.started
        named.total = named.total.plus(session.usage)

    async def _last_until(self, caller: Caller, named: Named, moment: float | None) -> None:
        lifetime = moment and max(moment - time.time(), 0.001)
        changes = SandboxChanges(lifetime=lifetime, on_expiry="delete")
        await self._plane.update(caller, named.box.id, changes)

    async def expire(self, caller: Caller, named: Named) -> None:
        """A stopped sandbox goes with its snapshot, unless it has been used since."""
        keepsake = await self._keepsakes.get(caller, named.current_snapshot)
        if self.has_news(named):
            await self._last_until(caller, named, None)
        elif keepsake and not 0 < (keepsake.row.expires_at or 0) <= time.time():
            await self._last_until(caller, named, keepsake.row.expires_at)
        else:
            await self._plane.sandboxes.delete(named.box.id, state_reason="lifetime")

    async def release(self, caller: Caller, named: Named) -> None:
        """Deletes the box, which hands its drives back. The record outlasts it."""
        if named.box.is_kept:
            named.box.is_kept = False
            await self._names.save(caller, named)
        with contextlib.suppress(SandboxNotFoundError):
            await self._plane.delete_sandbox(caller, named.box.id, False)

    async def _forget_the_idle(self, caller: Caller) -> None:
        """Records with neither a box nor a snapshot, which nothing else would ever remove."""
        before = time.time() - _FORGOTTEN_AFTER
        for each in await self._names.without_a_box(caller, before):
            is_idle = each.updated < before * 1000
            if is_idle and not await self._keepsakes.get(caller, each.current_snapshot):
                await self._names.remove(caller, each.name)
